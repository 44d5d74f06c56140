"""This package reads what a caller gives a run: prompts, output types, skills and MCP servers."""
