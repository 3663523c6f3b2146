import torch

COMPILER_SETTINGS = {
    "torch._inductor.config.pre_grad_fusion_options": {
        "normalization_pass": {}, "unbind_cat_to_view_pass": {"threshold_to_cat": 2}
    }
}


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.unbind(x)
        return torch.cat([a[2], a[3]], dim=-1)


def get_inputs():
    return [torch.randn(4, 2, 2, 2)]


if __name__ == "__main__":
    import torch._inductor.config

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'unbind_cat_to_view_pass': {'threshold_to_cat': 2}}
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
