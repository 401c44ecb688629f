"""Training and tuning. Only this package imports Lightning and Optuna."""
