import torch
from transformers import AutoModel


def get_model():
    return AutoModel.from_pretrained("facebook/dinov2-small")


def get_calls():
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 8, 8), size=224, mode="bicubic")
    return [((), {"pixel_values": images})]  # your own would come from AutoImageProcessor


DYNAMIC_DIMS = {"pixel_values": [0]}
NO_GRAD = True
