"""The inputs that a caller gives a run: prompts, output types, skills and MCP servers."""
