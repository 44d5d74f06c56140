"""agentcell in IPython and Jupyter: the magics, the kernel tools and the views."""
