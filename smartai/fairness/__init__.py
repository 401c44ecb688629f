"""Subgroups, their error rates, and mitigation."""
