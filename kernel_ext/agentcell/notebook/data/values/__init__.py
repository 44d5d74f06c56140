"""The kinds of value that are neither a table nor a database."""
