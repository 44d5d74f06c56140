"""Digests of values, by which a replay notices changed data."""
