"""The launch of a provider's process: its command, home, environment and supervisor."""
