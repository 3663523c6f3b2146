import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.add(torch.zeros_like(x), y)


def get_inputs():
    return [torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    shared_in_eager = expected.untyped_storage().data_ptr() == args[1].untyped_storage().data_ptr()
    shared = actual.untyped_storage().data_ptr() == args[1].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
