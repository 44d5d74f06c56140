"""This package computes digests of values, by which a replay notices changed data."""
