"""`Agent.map`: one prompt, asked about every row of a table. Internal; see `agentcell` itself."""
