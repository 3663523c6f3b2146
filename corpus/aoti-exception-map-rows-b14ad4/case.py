import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        def body(other):
            return z * w
        return torch._higher_order_ops.map(body, x) + y


def get_inputs():
    return [torch.randn(1), torch.randn(1), torch.randn(1), torch.randn(1)]


if __name__ == "__main__":
    import torch._inductor

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    aoti_model = torch._inductor.aoti_compile_and_package(exported)
