"""Recordings of turns, and running them again with no model."""
