"""Quantization of exported programs, with torchao."""
