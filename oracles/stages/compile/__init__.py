"""torch.compile and AOTInductor."""
