"""The kernel and its front end, as agentcell reaches them."""
