"""Where a provider runs: its process, home, environment, credential and flags. Internal."""
