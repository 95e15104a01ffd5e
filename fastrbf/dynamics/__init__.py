"""Dynamic systems: lags, free runs and their tuning."""
