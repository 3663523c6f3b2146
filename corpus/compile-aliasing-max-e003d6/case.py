import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return max(x)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)
    shared_in_eager = expected.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()
    shared = actual.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
