"""Features and architectures. Only the modules that define networks import torch."""
