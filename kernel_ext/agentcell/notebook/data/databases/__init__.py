"""The kinds of database connection, their catalogues, and read-only SQL on them."""
