"""Agents, threads and runs. Internal; their public names are exported by `agentcell` itself."""
