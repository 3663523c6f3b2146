import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.isin(x, x)


def get_inputs():
    return [
        torch.tensor(
            [
                float("nan"), float("inf"), 1.0, float("nan"), float("nan"), float("-inf"),
                float("inf"), 1.0, 1.0, -2.0, float("nan"), -2.0, -2.0, -2.0, 1.0, float("nan"),
                -2.0, float("nan"),
            ]
        )
    ]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
    runner = exported.module()
    actual = runner(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
