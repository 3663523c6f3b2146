import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = x.clone()
        b, c = torch.native_dropout(a, 0.5, False)
        return (a, b)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager')
    actual = compiled(*args)
    shared_in_eager = expected[1].untyped_storage().data_ptr() == expected[0].untyped_storage().data_ptr()
    shared = actual[1].untyped_storage().data_ptr() == actual[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
