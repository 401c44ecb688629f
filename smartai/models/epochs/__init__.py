"""Training epoch by epoch with Lightning, which every torch model shares."""
