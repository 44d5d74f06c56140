"""This internal package runs a provider: its process, home, environment, credential and boundary."""
