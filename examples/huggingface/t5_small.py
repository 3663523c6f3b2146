from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

NAME = "google-t5/t5-small"
TEXTS = ["translate English to German: The house is wonderful.", "summarize: It is short."]


def get_model():
    return AutoModelForSeq2SeqLM.from_pretrained(NAME)


def get_calls():
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    start = tokenizer(["<pad> Das Haus", "<pad> it is"], add_special_tokens=False, return_tensors="pt")
    return [
        ((), {**tokenizer(TEXTS, padding=True, return_tensors="pt"), "decoder_input_ids": start.input_ids})
    ]


DYNAMIC_DIMS = {"input_ids": [0, 1], "attention_mask": [0, 1], "decoder_input_ids": [0, 1]}
NO_GRAD = True
