import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 2, 1)
        self.norm = torch.nn.BatchNorm2d(2)
        self.norm.running_mean.normal_()

    def forward(self, x):
        a = self.conv(x)
        return self.norm(a) + a


def get_inputs():
    return [torch.randn(2, 1, 1, 2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
    from torchao.quantization.pt2e.quantize_pt2e import prepare_pt2e
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
    model = prepare_pt2e(model.module(), quantizer)
    for name, observer in model.named_children():
        if name.startswith("activation_post_process"):
            observer.forward = lambda x: x
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export+prepare:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
