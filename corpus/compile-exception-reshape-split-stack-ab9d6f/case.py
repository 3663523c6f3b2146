import torch

COMPILER_SETTINGS = {
    "torch._inductor.config.pre_grad_fusion_options": {
        "normalization_pass": {}, "move_reshape_out_of_split_stack_pass": {"threshold_to_cat": 2}
    }
}


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.reshape(torch.split(x, [1, 1])[0], [2, -1, 1])
        return torch.stack([a], dim=2)


def get_inputs():
    return [torch.randn(2, 2)]


if __name__ == "__main__":
    import torch._inductor.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    torch._inductor.config.pre_grad_fusion_options = {'normalization_pass': {}, 'move_reshape_out_of_split_stack_pass': {'threshold_to_cat': 2}}
    compiled = torch.compile(model)
    print("compiled:", compiled(*args))
