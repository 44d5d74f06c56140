"""The sandbox of `try_python`: a second Python in a boundary of its own, which gets copies of variables."""
