"""A believable made-up cohort. It shows that code works, never that a model is accurate."""
