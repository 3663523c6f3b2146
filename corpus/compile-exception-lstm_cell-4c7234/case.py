import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm_cell = torch.nn.LSTMCell(2, 2, bias=False)

    def forward(self, x):
        return self.lstm_cell(x)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    torch.set_default_device("cuda")

    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
