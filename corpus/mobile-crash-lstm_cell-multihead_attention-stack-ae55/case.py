import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm_cell = torch.nn.LSTMCell(2, 2)
        self.multihead_attention = torch.nn.MultiheadAttention(2, 1)

    def forward(self, x, y, z):
        a, b = self.lstm_cell(x)
        return (b, torch.stack(self.multihead_attention(y, z, z)))


def get_inputs():
    return [torch.randn(1, 2), torch.randn(2, 2), torch.randn(2, 2)]


if __name__ == "__main__":
    import subprocess
    import sys
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace

    if sys.argv[1:] != ["child"]:
        status = subprocess.run([sys.executable, __file__, "child"], timeout=40).returncode
        print("exit status of the child process:", status)
        sys.exit(1 if status else 0)

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    model = optimize_for_mobile(model)
    print("trace+mobile:", run(model))
