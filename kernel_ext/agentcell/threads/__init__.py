"""This internal package stores turns, and the thread names that point at them.

Its public names are exported by `agentcell` itself.
"""
