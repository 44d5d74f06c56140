"""A notebook without its agents: as a script, as ordinary cells, or as a report. Nothing here runs its code."""
