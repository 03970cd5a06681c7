"""States that a fit can hold, and the networks behind them. Modules that use JAX are imported on first use."""
