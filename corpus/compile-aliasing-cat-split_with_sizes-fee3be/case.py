import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.split_with_sizes(torch.cat([x, y]), [1, 3])


def get_inputs():
    return [torch.randn(1), torch.randn(3)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    shared_in_eager = expected[0].untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()
    shared = actual[0].untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
