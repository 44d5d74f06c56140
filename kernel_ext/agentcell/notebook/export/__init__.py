"""A notebook without its agents: a script, ordinary cells, or a report. Nothing here runs its code."""
