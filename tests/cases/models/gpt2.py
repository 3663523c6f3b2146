"""Tiny random GPT-2 (transformers). Library defaults are kept: ModelOutput and cache on."""
import torch
from transformers import GPT2Config, GPT2LMHeadModel


def get_model():
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=100, n_positions=32, n_embd=32, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0)
    return GPT2LMHeadModel(config).eval()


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
