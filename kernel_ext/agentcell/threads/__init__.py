"""The internal store of turns, and of the thread names that point at them.

Its public names are exported by `agentcell` itself.
"""
