import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = x.reshape([-1, 1]).narrow(-2, 0, 54)
        b = a.view(-1)
        b.add_(2)
        return (b, a)


def get_inputs():
    return [torch.randn(36).as_strided((2, 2, 2, 3, 3), (0, 18, 9, 3, 1))]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, dynamic=True)
    actual = compiled(*args)
    shared_in_eager = expected[1].untyped_storage().data_ptr() == expected[0].untyped_storage().data_ptr()
    shared = actual[1].untyped_storage().data_ptr() == actual[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
