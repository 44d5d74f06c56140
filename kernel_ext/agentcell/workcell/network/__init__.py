"""A confined provider's network: its loopback ports, and the gateway behind them."""
