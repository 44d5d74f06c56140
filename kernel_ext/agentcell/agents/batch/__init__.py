"""The internals of `Agent.map`, which asks one prompt about every row of a table.

Its public names are exported by `agentcell` itself.
"""
