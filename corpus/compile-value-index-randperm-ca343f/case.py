import torch


class Model(torch.nn.Module):
    def forward(self):
        a = torch.randperm(2)
        return torch.ops.aten.index(a, [a])


def get_inputs():
    return []


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = torch.stack([model(*args) for _ in range(2000)]).double()
    compiled = torch.compile(model)
    actual = torch.stack([compiled(*args) for _ in range(2000)]).double()
    print("eager:", expected.mean(0), "+-", expected.std(0))
    print("converted:", actual.mean(0), "+-", actual.std(0))
    noise = 0.2 * expected.std(0).max().item()  # six standard errors
    torch.testing.assert_close(actual.mean(0), expected.mean(0), rtol=0, atol=noise)
    torch.testing.assert_close(actual.std(0), expected.std(0), rtol=0, atol=noise)
