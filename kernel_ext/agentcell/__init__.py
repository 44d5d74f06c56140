"""Local coding agents in Jupyter cells, on your live data."""
