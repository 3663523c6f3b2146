import torch


class Model(torch.nn.Module):
    def forward(self, x, indices, offsets, per_sample_weights):
        return torch.embedding_bag(x.roll(-1), indices, offsets, False, 0, True, per_sample_weights)


def get_inputs():
    return [
        torch.randn(4, 4, requires_grad=True), torch.tensor([3]), torch.tensor([0]), torch.randn(1)
    ]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
