import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.func.grad_and_value(lambda t: torch.nn.functional.mse_loss(t, t))(x)


def get_inputs():
    return [torch.zeros(0)]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
