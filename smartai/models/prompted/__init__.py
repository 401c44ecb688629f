"""Language models, asked a yes-or-no question about each passage and label."""
