"""The boundaries that confine a provider, and what they show of this machine."""
