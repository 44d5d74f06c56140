"""The kinds of table: those in memory, and those that an engine computes on demand."""
