"""The ways of scoring. `docs/extending.md` shows how to add one.

| Module | Holds |
|---|---|
| `methods` | The list of families, from which `--arch` finds its method |
| `spec` | `MethodSpec`, which says all that there is to know about one method |
| `training_data` | What a method is given to learn from |
| `base` | What a fitted model must do to be used by the `Screener` |
| `networks`, `classical`, `passages`, `prompted` | The families. Each has its methods in `spec.py` |
| `rules`, `tokens`, `epochs` | A task's rules; notes as tokens; training with Lightning |
"""
