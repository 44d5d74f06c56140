"""This package starts a provider's process: its command, home, environment and supervisor."""
