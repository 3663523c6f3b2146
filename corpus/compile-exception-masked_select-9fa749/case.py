import torch

COMPILER_SETTINGS = {"torch._dynamo.config.capture_dynamic_output_shape_ops": True}


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.masked_select(x, y)


def get_inputs():
    return [torch.randn(1, 3), torch.rand(3, 3) > 0.5]


if __name__ == "__main__":
    import torch._dynamo.config

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch._dynamo.config.capture_dynamic_output_shape_ops = True
    model = torch.compile(model, backend='eager')
    print("compile:backend=eager:", run(model))
