import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cat([x])


def get_inputs():
    return [torch.randn(2, dtype=torch.float16)]


if __name__ == "__main__":
    import copy
    import torch._inductor

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
    model = prepare_pt2e(model.module(), quantizer)
    model(*args)
    model = convert_pt2e(model)
    eager = copy.deepcopy(model)
    model = torch.export.export(model, args, strict=False)
    model = torch._inductor.aoti_compile_and_package(model)
    model = torch._inductor.aoti_load_package(model)
    print("export+quantize+aoti:", run(model))
