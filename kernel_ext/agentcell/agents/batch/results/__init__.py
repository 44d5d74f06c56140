"""What a batch gives back: its result as values and tables, its estimate, and its comparison with labels."""
