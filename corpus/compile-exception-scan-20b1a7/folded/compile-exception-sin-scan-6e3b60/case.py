import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        def body(carry, row):
            return (carry.sin() + row, carry * 2)
        return torch._higher_order_ops.scan(body, y, x)


def get_inputs():
    return [torch.randn(2), torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model)
    print("compile:", run(model))
