"""Encounters as sequences of named tokens, which the networks and the classical models read."""
