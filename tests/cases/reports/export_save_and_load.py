import io

import torch


class Hasher(torch.nn.Module):
    buckets = 97

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(self.buckets, 8)
        self.head = torch.nn.Linear(8, 1)

    def forward(self, tokens):
        mixed = (tokens * 31 + 7).to(torch.uint32)
        return self.head(self.table(mixed.to(torch.int64) % self.buckets)).squeeze(-1).sigmoid()


def main() -> None:
    model, tokens = Hasher(), torch.tensor([[5, 17, 300], [2, 2, 41]])
    exported = torch.export.export(model, (tokens,), strict=False)
    assert torch.equal(exported.module()(tokens + 1), model(tokens + 1))

    buffer = io.BytesIO()
    torch.export.save(exported, buffer)
    buffer.seek(0)
    assert torch.equal(torch.export.load(buffer).module()(tokens), model(tokens))


main()
