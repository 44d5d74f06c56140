"""The syntax of the magics: their options, Tab completion, and input transforms."""
