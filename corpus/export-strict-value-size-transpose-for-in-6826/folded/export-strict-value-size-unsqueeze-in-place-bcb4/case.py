import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w, x2):
        a = torch.nn.functional.batch_norm(y, z, w, x, x2)
        a.unsqueeze_(0)
        return a.size(2)


def get_inputs():
    return [torch.randn(2), torch.randn(1, 2, 3), torch.randn(2), torch.randn(2), torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=True)
    model = model.module()
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export-strict:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
