"""This package has the boundaries that confine a provider, and decides what they show of this machine."""
