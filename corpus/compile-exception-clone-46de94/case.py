import torch


@torch.library.custom_op(f'{__name__}::accumulate', mutates_args=["out"])
def accumulate(out: torch.Tensor) -> None:
    pass


class Model(torch.nn.Module):
    def forward(self, x):
        a = x.clone()
        b = a
        accumulate(a.view(-1))
        return b


def get_calls():
    return [((torch.randn(2, 1),), {}), ((torch.randn(3, 1),), {})]


if __name__ == "__main__":

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
            args, kwargs = get_calls()[call]
            output = model(*args)
        return output

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model)
    print("compile:", run(model))
