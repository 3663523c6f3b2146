# Wrong result with torch.compile after upgrading. Eager is fine.
import math

import torch
import torch.nn.functional as F

torch.manual_seed(1234)
print("torch", torch.__version__)

EPS = 1e-5


def rms_norm(t, weight):
    return t * torch.rsqrt(t.pow(2).mean(-1, keepdim=True) + EPS) * weight


def block(hidden, weight, p=0.1, training=False):
    gate = torch.sigmoid(hidden @ hidden.transpose(-1, -2) / math.sqrt(hidden.size(-1)))
    dropped = F.dropout(hidden, p, training=training)
    dropped.add_(0.25)
    out = rms_norm(hidden, weight)
    return gate @ out, out.abs().amax(dim=-1)


x = torch.randn(2, 16, 64)
w = torch.ones(64) + 0.01 * torch.randn(64)

expected = block(x.clone(), w)
actual = torch.compile(block, backend="aot_eager")(x.clone(), w, p=0.2)
for a, e in zip(actual, expected):
    torch.testing.assert_close(a, e)
print("OK")
