"""Every workflow, as functions and `Run`. Users import them from `smartai`, and the commands call them.

A function here turns its keywords into settings, hands each part of the program what it needs, and returns a result.
Its docstring is its entry in `docs/api-reference.md`.
"""
