"""The boundaries that confine a provider, and the rules for what they show of this machine."""
