"""The internal home of a running provider: its process, files, environment, credential and boundary."""
