import torch

COMPILER_SETTINGS = {"torch._inductor.config.pre_grad_fusion_options": {"split_cat_pass": {}}}


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.stack([torch.split(x, [1, 1, 1, 1])[3]], 0)


def get_inputs():
    return [torch.randn(4)]


if __name__ == "__main__":
    import torch._inductor.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._inductor.config.pre_grad_fusion_options = {'split_cat_pass': {}}
    compiled = torch.compile(model)
    actual = compiled(*args)
    shared_in_eager = expected.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()
    shared = actual.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
