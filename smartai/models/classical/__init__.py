"""scikit-learn and XGBoost models, over TF-IDF or rule results."""
