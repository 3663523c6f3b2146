import torch


class Model(torch.nn.Module):
    def forward(self):
        return torch.tensor([1j, 1j, 1j, 1j, 1j, 1j]) + torch.tensor([1j, 1j, 1j, 1j, 1j, 1j])


def get_inputs():
    return []


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    print("script:", run(model))
