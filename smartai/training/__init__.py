"""What every method shares in training: the splits, the job, tuning and saving. Only it imports Optuna."""
