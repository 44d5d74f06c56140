"""Versions of values and files, by which a replay notices changed data."""
