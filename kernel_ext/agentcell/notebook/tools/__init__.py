"""The tools that an agent gets in a notebook."""
