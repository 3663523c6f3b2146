import torch
from transformers import AutoFeatureExtractor, AutoModelForSpeechSeq2Seq

NAME = "openai/whisper-tiny"


def get_model():
    return AutoModelForSpeechSeq2Seq.from_pretrained(NAME)


def get_calls():
    sounds = [torch.sin(torch.arange(32_000) ** 1.2 * pitch).numpy() for pitch in (0.01, 0.02)]
    given = AutoFeatureExtractor.from_pretrained(NAME)(sounds, sampling_rate=16_000, return_tensors="pt")
    return [((), {**given, "decoder_input_ids": torch.tensor([[50258, 50259, 50359, 50363]] * 2)})]


DYNAMIC_DIMS = {"input_features": [0], "decoder_input_ids": [0, 1]}
NO_GRAD = True
