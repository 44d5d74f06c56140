"""A run as people see it: live in a widget, saved in the notebook, or streamed to a terminal."""
