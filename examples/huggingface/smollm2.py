import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M"
TEXTS = ["The capital of France is", "One two three four five"]
MODEL = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)


def get_model():
    return MODEL


@torch.no_grad()
def get_calls():
    ids = AutoTokenizer.from_pretrained(NAME)(TEXTS, return_tensors="pt").input_ids
    new, cache = ids[:, 3:].clone(), MODEL(ids[:, :3]).cache
    return [((), {"input_ids": new, "attention_mask": torch.ones_like(ids), "cache": cache})]


DYNAMIC_DIMS = {"input_ids": [0, 1], "attention_mask": [0, 1], "cache": [0, 2]}
NO_GRAD, GENERATE = True, 20
