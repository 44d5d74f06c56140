"""One run, from its configuration to its stored turn."""
