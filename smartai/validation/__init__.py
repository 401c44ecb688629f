"""Held-out predictions, and every statistic that is reported on them."""
