"""Undo: what is kept of the variables before a step, and how it is put back."""
