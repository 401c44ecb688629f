"""A task's rules as a way of scoring. They need no training."""
