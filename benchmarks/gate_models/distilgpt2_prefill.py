"""distilgpt2 reading a prompt."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
TEXTS = ["A release gate compares the file that ships with the model that was trained.", "It is short."]


def get_model():
    return AutoModelForCausalLM.from_pretrained(NAME, use_cache=False)


def get_calls():
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokenizer.pad_token = tokenizer.eos_token
    given = tokenizer(TEXTS, padding=True, return_tensors="pt")
    return [((), {"input_ids": given.input_ids, "attention_mask": given.attention_mask.to(torch.int64)})]


DYNAMIC_DIMS = {"input_ids": [0, 1], "attention_mask": [0, 1]}
