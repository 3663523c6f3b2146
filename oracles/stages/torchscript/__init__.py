"""TorchScript, its optimizers and the lite interpreter."""
