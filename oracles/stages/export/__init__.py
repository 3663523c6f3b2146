"""torch.export, and the stages that keep an exported program one."""
