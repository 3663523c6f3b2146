"""The sentence encoder all-MiniLM-L6-v2, on a padded batch."""

from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A release gate compares the file that ships with the model that was trained.", "It is short."]


def get_model():
    return AutoModel.from_pretrained(NAME)


def get_calls():
    return [((), dict(AutoTokenizer.from_pretrained(NAME)(TEXTS, padding=True, return_tensors="pt")))]


DYNAMIC_DIMS = {"input_ids": [0, 1], "attention_mask": [0, 1], "token_type_ids": [0, 1]}
