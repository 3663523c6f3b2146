"""One name for each operator however it is spelled, and the families that operators and dtypes fall in."""

from __future__ import annotations

import ast
import re

from torchtrip.harness.reducer import trees
from torchtrip.oracles.types import own_operators


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _pairs(text: str) -> dict[str, str]:
    return {old: new for old, _, new in (pair.partition("=") for pair in text.split())}


SYMBOLS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floor_divide"},
    **{ast.Mod: "remainder", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "bitwise_and"},
    **{ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor", ast.LShift: "bitwise_left_shift"},
    **{ast.RShift: "bitwise_right_shift", ast.USub: "neg", ast.UAdd: "positive", ast.Invert: "bitwise_not"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
}

_ALIASES = _pairs("""
    true_divide=div divide=div multiply=mul subtract=sub rsub=sub negative=neg absolute=abs fix=trunc
    clip=clamp clamp_min=clamp clamp_max=clamp concat=cat concatenate=cat row_stack=vstack ger=outer
    arccos=acos arcsin=asin arctan=atan arctan2=atan2 arccosh=acosh arcsinh=asinh arctanh=atanh
    greater=gt greater_equal=ge less=lt less_equal=le not_equal=ne expit=sigmoid psi=digamma gammaln=lgamma
    gammainc=igamma gammaincc=igammac swapaxes=transpose swapdims=transpose t=transpose T=transpose
    mT=transpose moveaxis=movedim view_as=view reshape_as=reshape expand_as=expand broadcast_to=expand
    type=to type_as=to float=to double=to half=to bfloat16=to long=to int=to short=to char=to byte=to
    bool=to cfloat=to cdouble=to shape=size ndim=dim ndimension=dim nelement=numel inverse=linalg_inv
    det=linalg_det slogdet=linalg_slogdet linalg_matmul=matmul pinverse=linalg_pinv
    matrix_power=linalg_matrix_power matrix_exp=linalg_matrix_exp
""")
_LAYERS = _pairs("""
    ReLU=relu ReLU6=relu6 LeakyReLU=leaky_relu PReLU=prelu RReLU=rrelu SiLU=silu LogSigmoid=logsigmoid
    Upsample=interpolate LPPool1d=lp_pool1d LPPool2d=lp_pool2d RMSNorm=rms_norm LSTMCell=lstm_cell
    GRUCell=gru_cell RNNCell=rnn_cell MSELoss=mse_loss L1Loss=l1_loss SmoothL1Loss=smooth_l1_loss
    NLLLoss=nll_loss CrossEntropyLoss=cross_entropy BCELoss=binary_cross_entropy KLDivLoss=kl_div
    BCEWithLogitsLoss=binary_cross_entropy_with_logits
""")
_NOT_LAYERS = _words("Module Sequential ModuleList ModuleDict Parameter ParameterList ParameterDict Buffer")
TENSOR_ATTRIBUTES = _words("T mT H mH real imag shape ndim data")

# Most ordinary first. The reducer swaps an operator for an earlier one of its family.
PLAIN = ("add", "mul", "neg", "clone", "view", "sum", "zeros", "relu")
VIEWS = _words("""
    view reshape transpose permute expand squeeze unsqueeze flatten unflatten narrow select diagonal detach
    as_strided unfold movedim split chunk unbind getitem ravel real imag data H mH tensor_split hsplit vsplit
    view_as_real view_as_complex contiguous positive conj adjoint atleast_1d atleast_2d atleast_3d
""")
ARITHMETIC = _words("add sub mul div floor_divide remainder fmod pow lt le gt ge eq ne")
# Where a bool is a number to compute with, and not a switch.
SCALAR_TAKERS = ARITHMETIC | _words(
    "fill full full_like new_full masked_fill index_fill where clamp scalar_tensor"
)
SEQUENCE_RESULTS = _words("size unbind split chunk tensor_split hsplit vsplit dsplit split_with_sizes tolist")
# Words that mean something of their own in the source that TorchScript saves.
RESERVED = _words("""
    Tensor NoneType Optional List Tuple Dict Future Final Module Any Device CONSTANTS aten prim ops annotate
    fork uninitialized unchecked_cast inf nan infj nanj int float bool str getattr __torch__
""")
MAY_ALIAS = VIEWS | _words("""
    to cpu dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout resolve_conj resolve_neg
    as_tensor broadcast_tensors meshgrid einsum sum_to_size requires_grad
""")
RANDOM_FACTORIES = _words("rand randn randint randperm")
SIZED_FACTORIES = RANDOM_FACTORIES | _words("zeros ones empty full eye arange")
FACTORIES = SIZED_FACTORIES | _words("tensor as_tensor linspace logspace scalar_tensor empty_strided")
RESHAPES = _words("view reshape expand repeat unflatten new_zeros new_ones new_full")
SCALAR_RESULTS = _words("size dim numel item stride len")
UNREMARKABLE = (VIEWS - _words("view_as_real view_as_complex")).union(
    ARITHMETIC, FACTORIES, SCALAR_RESULTS, PLAIN
)
CONTAINER_METHODS = _words(
    "append extend insert pop remove reverse clear keys items get update setdefault count"
)
# Methods of Python's containers and generators that change them.
PYTHON_WRITES = _words("""
    add discard appendleft extendleft popleft rotate popitem move_to_end subtract sort difference_update
    intersection_update symmetric_difference_update send throw close callback enter_context backward
    register_hook set_grad_enabled set_rng_state _check
""")
# Keywords that name a required argument or where the result lives. They are no choice of behaviour.
PLAIN_KEYWORDS = _words("""
    input other dim dims size shape kernel_size in_features out_features in_channels out_channels num_features
    device requires_grad generator weight normalized_shape output_size k index src min max
""")

DTYPES = {
    **{name: name for name in _words("float32 float64 float16 bfloat16 complex64 complex128 bool")},
    **{name: name for name in _words("int64 int32 int16 int8 uint8 uint16 uint32 uint64")},
    **_pairs("float=float32 double=float64 half=float16 long=int64 int=int32 short=int16"),
    **_pairs("cfloat=complex64 cdouble=complex128"),
}
CASTS = {**DTYPES, "char": "int8", "byte": "uint8"}
# Most ordinary first.
DTYPE_ORDER = (
    *("float32", "int64", "float64", "int32", "bool", "bfloat16", "float16", "int8", "uint8", "int16"),
    *("complex64", "complex128", "uint32", "uint16", "uint64"),
)


def plainer_dtypes(dtype: str) -> list[str]:
    """The dtypes worth trying in place of `dtype`, so that a bug of a whole family settles on one member."""
    family = ("complex64",) if "complex" in dtype else ("float64", "bfloat16")
    steps = ("float32", *(family if "float" in dtype or "complex" in dtype else ("int64", "int32", "int8")))
    rank = DTYPE_ORDER.index(dtype) if dtype in DTYPE_ORDER else len(DTYPE_ORDER)
    return [step for step in steps if DTYPE_ORDER.index(step) < rank]


def is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


def canonical(name: str) -> str:
    name = name.removesuffix("_") if is_in_place(name) else name
    return _ALIASES.get(name, name)


def function_operator(path: str) -> str | None:
    """The operator that a dotted name under `torch` stands for."""
    if direct := re.fullmatch(r"torch\.ops\.(?:aten|prims)\.(\w+)(\.\w+)?", path):
        return canonical(direct[1])
    if own := own_operators.CALL.fullmatch(path):
        return own[1]
    home, _, name = path.rpartition(".")
    if home in ("torch", "torch.nn.functional", "torch.special", "torch.Tensor"):
        return canonical(name) if not name[0].isupper() else None
    if home in ("torch.linalg", "torch.fft"):
        return canonical(f"{home.removeprefix('torch.')}_{name}")
    return None


def constructor(node: ast.expr) -> ast.expr:
    """`Linear(2, 2)` for `Linear(2, 2).to(dtype).eval()`."""
    while (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and isinstance(node.func.value, ast.Call)
    ):
        node = node.func.value
    return node


def layer_operator(node: ast.AST) -> str | None:
    """The operator of a constructor call such as `torch.nn.BatchNorm2d(3)`, named as its function is."""
    home, _, name = trees.callee(node).rpartition(".")
    if home != "torch.nn" or name in _NOT_LAYERS or not name[0].isupper():
        return None
    if re.search(r"Pad\dd$", name):
        return "pad"
    name = re.sub(r"(?<=Norm)\dd$", "", name)
    return _LAYERS.get(name) or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
