"""Tiny random BERT (transformers): keyword inputs and a ModelOutput."""
import torch
from transformers import BertConfig, BertModel


def get_model():
    torch.manual_seed(0)
    config = BertConfig(vocab_size=100, hidden_size=32, num_hidden_layers=2, num_attention_heads=4, intermediate_size=64)
    return BertModel(config).eval()


def get_calls():
    """Call 0 is the capture example. 1: new values. 2: padded. 3: new sizes."""
    g = torch.Generator().manual_seed(1)
    calls = []
    for b, s, pad in [(2, 7, 0), (2, 7, 0), (2, 7, 3), (3, 11, 0)]:
        mask = torch.ones(b, s, dtype=torch.long)
        if pad:
            mask[0, -pad:] = 0
        ids = torch.randint(0, 100, (b, s), generator=g)
        calls.append(((), {"input_ids": ids, "attention_mask": mask}))
    return calls
