"""distilgpt2 making one token, with its cache as plain tensors."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

NAME = "distilbert/distilgpt2"
TEXTS = ["A release gate compares the file that ships", "The cache holds the keys and the values"]
LM = AutoModelForCausalLM.from_pretrained(NAME)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lm = LM

    def forward(self, input_ids, attention_mask, past):
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.lm(input_ids=input_ids, attention_mask=attention_mask, past_key_values=cache).logits
        return logits, [x for layer in cache.layers for x in (layer.keys, layer.values)]


def step(ids):
    with torch.no_grad():
        cache = LM(ids[:, :-1]).past_key_values
    past = [x.contiguous() for layer in cache.layers for x in (layer.keys, layer.values)]
    return (ids[:, -1:].contiguous(), torch.ones_like(ids), past), {}


def get_calls():
    ids = AutoTokenizer.from_pretrained(NAME)(
        TEXTS, max_length=8, truncation=True, return_tensors="pt"
    ).input_ids
    return [step(ids[:, :6]), step(ids)]
