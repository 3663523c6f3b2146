import torch


class Model(torch.nn.Module):
    def forward(self):
        try:
            a = torch.Size()[3]
        except Exception as error:
            a = "IndexError"
        return a


def get_inputs():
    return []


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    print("compile:backend=eager:", run(model))
