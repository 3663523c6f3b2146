import torch

COMPILER_SETTINGS = {"torch._inductor.config.cpp.enable_concat_linear": True}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2))
        self.register_buffer("state2", torch.randn(2))
        self.register_buffer("state3", torch.randn(2, 2))
        self.register_buffer("state4", torch.randn(2))
        self.register_buffer("state5", torch.randn(2, 2))
        self.register_buffer("state6", torch.randn(2))
        self.register_buffer("state7", torch.randn(2, 2))
        self.register_buffer("state8", torch.randn(2))
        self.register_buffer("state9", torch.randn(2, 2))
        self.register_buffer("state10", torch.randn(2))
        self.register_buffer("state11", torch.randn(2, 2))
        self.register_buffer("state12", torch.randn(2))

    def forward(self, x, y):
        a = torch.addmm(self.state2, x, self.state, alpha=2)
        b = torch.addmm(self.state6, x, self.state5)
        c = torch.addmm(self.state8, y, self.state7)
        d = torch.addmm(self.state10, y, self.state9)
        e = torch.addmm(self.state12, y, self.state11)
        return (a, torch.addmm(self.state4, x, self.state3), b, c, d, e)


def get_inputs():
    return [torch.randn(2, 2), torch.randn(2, 2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import torch._inductor.config

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        tensors = [leaf for leaf in pytree.tree_leaves((args, output)) if torch.is_tensor(leaf)]
        memory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]
        return [memory.index(address) for address in memory]  # equal where memory is shared

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch._inductor.config.freezing = True
    torch._inductor.config.cpp.enable_concat_linear = True
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:freezing=true:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
