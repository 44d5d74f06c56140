"""Turns, the names that point at them, and the stores that keep both. Internal; see `agentcell` itself."""
