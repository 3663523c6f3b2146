"""Tiny random ResNet (transformers), with a batch size that changes."""
import torch
from transformers import ResNetConfig, ResNetForImageClassification


def get_model():
    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], num_labels=5)
    return ResNetForImageClassification(config).eval()


def get_calls():
    return [((), {"pixel_values": torch.randn(batch, 3, 32, 32)}) for batch in (2, 2, 3)]
