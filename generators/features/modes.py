"""Modes and autograd: grad modes, autocast, custom derivatives, transforms, hooks and extensions of torch."""

from __future__ import annotations

from torchtrip.generators.emit.snippets import family

# What export records of these is run by PyTorch itself, in the process that defined them.
_OTHER_RUNTIMES = "portable convert"

family(
    "mode-blocks",
    0.05,
    "no_grad, enable_grad and set_grad_enabled, nested and as decorators.",
    """
    with torch.{no_grad()|set_grad_enabled(False)|enable_grad()}:
        $first = $op($x)
        with torch.{enable_grad()|no_grad()|set_grad_enabled(not torch.is_grad_enabled())}:
            $second = $op($x) + {$first|$first.requires_grad|torch.is_grad_enabled()}
        $first = $first * {$x|2}
    $y = $first + $second {|* $x}
    """,
    """
    #top
    @torch.{no_grad|enable_grad}()
    def $frozen(t):
        return $op(t)
    #forward
    $y = $frozen($x) * $x
    """,
    """
    $before = torch.is_grad_enabled()
    torch.set_grad_enabled({False|not $before})
    $y = $op($x)
    torch.set_grad_enabled($before)
    $y = $y * $x
    """,
    only="compile export",
    never=_OTHER_RUNTIMES,
)
family(
    "inference-mode",
    0.035,
    "inference_mode as a block and as a decorator.",
    """
    with torch.inference_mode({|True|False}):
        $y = $op($x)
        {$y = $plain($y)|$y.add_(1)}
    $y = $y.clone() {|* $x}
    """,
    """
    #top
    @torch.inference_mode()
    def $predict(t):
        return $op(t)
    #forward
    $y = $predict($x).clone()
    """,
    only="compile",
    nests=False,
)
family(
    "autocast",
    0.05,
    "autocast blocks around products, nested, switched off and as decorators.",
    """
    with torch.autocast("cpu"{|, dtype=torch.bfloat16|, dtype=torch.float16|, enabled=False}):
        $y = {$x @ $x.mT|F.linear($x, $x.flatten(0, -2))|torch.einsum("...ij,...kj->...ik", $x, $x)}
        $y = {$plain($y)|$y.softmax(-1)|$y + $x.sum(-1, keepdim=True)|$y}
    $seen = [$y.dtype == torch.bfloat16, torch.is_autocast_enabled("cpu")]
    {$y = $y.float()|$y = $y + $op($x).sum()}
    """,
    """
    with torch.autocast("cpu", dtype=torch.bfloat16):
        $low = $x @ $x.mT
        with torch.autocast("cpu", {enabled=False|dtype=torch.float16}):
            $high = $op($x) @ $x.mT
    $y = {$high + $low|$high|torch.cat([$low.float(), $high.float()])}
    """,
    """
    #top
    @torch.autocast("cpu", dtype=torch.bfloat16)
    def $project(t):
        return $plain(t) @ t.mT
    #forward
    $y = $project($op($x)){| @ $x.bfloat16()|.float() @ $x}
    """,
    only="compile export",
    never=_OTHER_RUNTIMES,
    ranks=(2, 4),
)

# Each backward is unlike the derivative of its forward, so that it shows whether it ran.
_FUNCTION = """
    #top
    class $Custom(torch.autograd.Function):
        generate_vmap_rule = True
        @staticmethod
        def forward(t, gain):
            return {$plain(t) * gain|t.round()|t.clone()|t.view_as(t)}
        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward({inputs[0]|output})
            ctx.gain = inputs[1]
        @staticmethod
        def backward(ctx, grad):
            return {grad * ctx.gain|-grad|grad * ctx.saved_tensors[0]|grad.clamp(-0.5, 0.5)}, None
"""
# The oracle differentiates parameters, so this gives a backward to a call whose inputs need none.
_TRAINED = """
    #init
    self.$gain = torch.nn.Parameter(torch.tensor($float))
    #forward
    $scaled = $x * self.$gain
"""
family(
    "autograd-functions",
    0.06,
    "autograd.Function with saved tensors, several outputs, dirty inputs and setup_context.",
    _FUNCTION + _TRAINED + "    $y = $Custom.apply({$scaled|$op($scaled)}, $float)",
    _FUNCTION + "    #forward\n    $y = $Custom.apply($op($x), $float)",
    _TRAINED
    + """
    #top
    class $Split(torch.autograd.Function):
        @staticmethod
        def forward(ctx, t, other):
            ctx.save_for_backward(t, other)
            first, second = $op(t), t * other
            {pass|ctx.mark_non_differentiable(second)|ctx.set_materialize_grads(True)}
            return first, second
        @staticmethod
        def backward(ctx, first, second):
            t, other = ctx.saved_tensors
            return first * other + second, {None|first - t|second * t if ctx.needs_input_grad[1] else None}
    #forward
    $first, $second = $Split.apply($scaled, {$x|$x.detach()|$scaled + 1})
    $y = {$first + $second|$first|$first * $second}
    """,
    _TRAINED
    + """
    #top
    class $InPlace(torch.autograd.Function):
        @staticmethod
        def forward(ctx, t):
            ctx.mark_dirty(t)
            return t.{mul_(2)|add_(1)|relu_()}
        @staticmethod
        def backward(ctx, grad):
            return grad * $float
    #forward
    $y = $InPlace.apply($scaled) + {$scaled|$op($x)}
    """,
    only="compile",
)
family(
    "autograd-grad",
    0.04,
    "autograd.grad and backward inside forward, also with create_graph.",
    """
    with torch.enable_grad():
        $leaf = $x.detach().requires_grad_()
        $energy = ($op($leaf) * $leaf).sum()
        ($y,) = torch.autograd.grad($energy, $leaf{1?|, create_graph=True|, retain_graph=True})
    $y = $y{1?|.detach()|} * $x
    """,
    _TRAINED
    + """
    $energy = $plain($scaled) * $scaled
    ($slope,) = torch.autograd.grad($energy, $scaled, {torch.ones_like($x)|$x.detach()}, create_graph=True)
    $y = $slope + {$energy|$op($x)}
    """,
    """
    with torch.enable_grad():
        $leaf = $x.detach().clone().requires_grad_()
        ($op($leaf) * $leaf).sum().backward()
        {pass|$leaf.sum().backward()}
    $y = $leaf.grad + $x
    """,
    only="compile",
    nests=False,
)

_TRANSFORMS = """
    #forward
    $y = {torch.func.grad(lambda t: $inner(t).sum())($x)|torch.func.vmap($inner{
        |, in_dims=-1, out_dims=-1})($x)
        |torch.func.vjp($inner, $x)[1]($plain($x))[0]
        |torch.func.grad_and_value(lambda t: $inner(t).sum())($x)[0]
        |torch.func.vmap(torch.func.grad(lambda t: $inner(t).sum()))($x)
        |torch.func.jacrev(lambda t: $inner(t).sum(-1).flatten()[:2])($x).sum(0)}
"""
family(
    "torch-func",
    0.03,
    "torch.func's transforms over custom derivatives, and functional_call.",
    _FUNCTION + "    def $inner(t):\n        return $Custom.apply(t, $float) {|* t}" + _TRANSFORMS,
    """
    #init
    self.$unit = torch.nn.PReLU()
    #forward
    $y = torch.func.functional_call(self.$unit, {"weight": $x.mean()[None].float()}, ($op($x).float(),))
    $y = $y + self.$unit($y)
    """,
    only="compile",
    nests=False,
    ranks=(1, 4),
)
family(
    "gradient-hooks",
    0.04,
    "Hooks on tensors, backward hooks on modules, and forward hooks with keywords and state.",
    _TRAINED
    + """
    $y = $op($scaled)
    if $scaled.requires_grad:
        {1?|$handle = }$scaled.register_hook(lambda grad: {grad * $float|grad.clamp(-0.5, 0.5)|None})
        {1?pass|$handle.remove()}
    """,
    """
    #init
    self.$gain = torch.nn.Parameter(torch.tensor($float))
    self.$gain.register_hook(lambda grad: grad * $float)
    #forward
    $y = $op($x) * self.$gain
    """,
    _TRAINED
    + """
    #init
    self.$unit = torch.nn.Tanh()
    self.$unit.register_full_backward_{1?|pre_}hook(lambda module, {1?grads, _
        |grads}: (grads[0] * $float,))
    #forward
    $y = self.$unit($op($scaled))
    """,
    """
    #top
    def $record(module, args, kwargs, output):
        module.calls = (module.calls + 1) % 3
        return {output + module.calls|None|output - args[0]}
    #init
    self.$unit = torch.nn.Tanh()
    self.$unit.calls = 0
    self.$unit.register_forward_hook(lambda module, args, output: output * $float)
    self.$unit.register_forward_hook($record, with_kwargs=True{|, prepend=True})
    #forward
    $y = self.$unit($op($x)) + self.$unit.calls
    """,
    only="compile",
    nests=False,
)

# A draw has one right answer only after the program itself has set a seed.
_DRAW = "{torch.{rand|randn}($x.shape)|torch.randint(5, $x.shape)|F.dropout($x.contiguous(), 0.5)}"
family(
    "seeded-randomness",
    0.03,
    "Random draws after manual_seed, from a Generator, and with the state saved and restored.",
    f"""
    torch.manual_seed(1$int)
    $y = $op($x) + {_DRAW}
    {{pass|torch.manual_seed(1$int)}}
    $y = $y - {_DRAW}
    """,
    """
    $generator = torch.Generator().manual_seed(1$int)
    $y = $op($x) + torch.{rand|randn}($x.shape, generator=$generator)
    $y = $y * torch.rand((), generator=$generator)
    """,
    f"""
    torch.manual_seed(1$int)
    $saved = torch.get_rng_state()
    $y = $op($x) + {_DRAW}
    torch.set_rng_state($saved)
    $y = $y - {_DRAW}
    """,
    f"""
    torch.manual_seed(1$int)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1$int)
        $y = $op($x) + {_DRAW}
    $y = $y + {_DRAW}
    """,
    only="compile",
    nests=False,
)

# Named after the module, since two cases in one process must not define one operator.
family(
    "custom-operators",
    0.04,
    "Operators of torch.library, pure with a derivative or writing to an argument.",
    """
    #top
    @torch.library.custom_op(f"{__name__}::$pure", mutates_args=())
    def $pure(t: torch.Tensor, gain: float = 2.0) -> torch.Tensor:
        return ($plain(t) * gain).contiguous()
    $pure.register_fake(lambda t, gain=2.0: t.new_empty(t.shape))
    $pure.register_autograd(lambda ctx, grad: (grad * $float, None))
    #forward
    $y = $pure($op($x){|, $float|, gain=$float}) {|+ $pure($x)}
    """,
    """
    #top
    @torch.library.custom_op(f"{__name__}::$accumulate", mutates_args=["out"])
    def $accumulate(t: torch.Tensor, out: torch.Tensor) -> None:
        out.{add_|mul_|copy_}(t.mean())
    #forward
    $y = $op($x).detach().clone()
    $before = {$y * 2|$y.clone()|$y[0]}
    $accumulate($x.detach(), {$y|$y[0]|$y[..., 1:]|$y.transpose(0, -1)})
    $y = $y + $before
    """,
    """
    #top
    @torch.library.custom_op(f"{__name__}::$advance", mutates_args=["first", "second"])
    def $advance(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        first.add_(1)
        second.mul_(0.5)
        return first.sum() + second.sum()
    $advance.register_fake(lambda first, second: first.new_empty(()))
    #init
    self.register_buffer("$memory", torch.randn(4))
    #forward
    $y = $op($x) + $advance({self.$memory[:2], self.$memory[2:]|self.$memory, torch.ones(2)})
    $y = $y + self.$memory.sum()
    """,
    only="compile export",
    never=f"{_OTHER_RUNTIMES} save",
    nests=False,
    ranks=(1, 4),
)
_SUBCLASS = """
    #top
    class $Tagged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, kinds, args=(), kwargs=None):
            func = torch.cos if func is torch.erf else func
            return super().__torch_function__(func, kinds, args, kwargs or {})
        def doubled(self):
            return self * 2
"""
family(
    "tensor-subclasses",
    0.03,
    "A tensor subclass with __torch_function__, made in forward or passed in, and function modes.",
    _SUBCLASS
    + """
    #forward
    $tagged = $op($x).as_subclass($Tagged)
    $y = {torch.erf($tagged)|$tagged.doubled()|torch.erf($x + $tagged)|torch.erf($tagged[None])[0]}
    $seen = [isinstance($y, $Tagged)]
    $y = $y.as_subclass(torch.Tensor)
    """,
    _SUBCLASS
    + """
    #inputs
    $tagged = ($like).as_subclass($Tagged){| ?? $like}
    #forward
    $y = torch.erf({$tagged|$plain($tagged)|$tagged * $x}).as_subclass(torch.Tensor) + $op($x)
    """,
    """
    #top
    class $Swap(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, kinds, args=(), kwargs=None):
            return (torch.cos if func is torch.erf else func)(*args, **kwargs or {})
    #forward
    with $Swap():
        $y = torch.erf($op($x))
    $y = torch.erf($y)
    """,
    only="compile",
    nests=False,
)
