"""The read-only queries of `query_table`."""
