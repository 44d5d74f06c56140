"""This package answers the read-only queries of `query_table`."""
