"""Notes and encounters: reading them, the time window, labels and synthetic data."""
