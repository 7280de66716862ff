"""Seeded models for ONNX Runtime, which the benchmark times and the tests check."""
