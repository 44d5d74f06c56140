"""A step's outputs: their capture for the model, and their way to the cell."""
