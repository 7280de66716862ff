"""Whole language models with seeded weights, on anyDNN and in PyTorch."""
