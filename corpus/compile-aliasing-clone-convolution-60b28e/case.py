import torch


class Model(torch.nn.Module):
    def forward(self, x, weight, z):
        a = torch.convolution(x, weight, None, [4, 1], [1, 5], [2, 3], False, [5, 2], 1)
        return (a, z.clone())


def get_inputs():
    return [torch.randn(1, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2)]


if __name__ == "__main__":
    import torch._inductor.config

    torch.set_grad_enabled(False)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._inductor.config.freezing = True
    compiled = torch.compile(model)
    actual = compiled(*args)
    shared_in_eager = expected[1].untyped_storage().data_ptr() == args[2].untyped_storage().data_ptr()
    shared = actual[1].untyped_storage().data_ptr() == args[2].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
