import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(1)

    def forward(self, x, y, z):
        a = self.norm(y)
        return torch._foreach_add([a, a], [x, z])


def get_inputs():
    return [torch.randn(1), torch.randn(1), torch.randn(1)]


if __name__ == "__main__":

    def use_interpreter():
        import functools
        import math
        import os
        import types
        import numpy as np
        import torch
        import torch._inductor.config
        import torch.utils._triton
        import triton.language as tl
        from torch._inductor import graph
        from torch._inductor.runtime import triton_helpers
        from triton.runtime import JITFunction, interpreter

        def interpret(patch):
            """Inductor writes Triton kernels for the CPU, and Triton interprets them."""
            os.environ['TRITON_INTERPRET'] = '1'
            patch(torch._inductor.config, 'cpu_backend', 'triton')
            patch(torch.utils._triton, 'triton_hash_with_backend', lambda: 'INTERPRETER')
            patch(triton_helpers, 'set_driver_to_cpu', lambda: None)
            patch(graph.GraphLowering, 'is_unspec_arg', lambda self, name: False)
            rewritten = functools.cache(lambda fn: interpreter.InterpretedFunction(fn).rewrite())
            for kind in (JITFunction, interpreter.InterpretedFunction):
                patch(kind, '__call__', lambda self, *args, **kwargs: rewritten(self.fn)(*args, **kwargs))
            patch(interpreter.InterpretedFunction, 'rewritten_fn', {})
            patch_language = interpreter._patch_lang

            def patch_for_helpers_too(kernel):
                scope = patch_language(types.SimpleNamespace(__globals__={'tl': tl, 'core': tl.core}))
                tl.tensor.__index__ = lambda self: int(self.handle.data.item())
                return scope
            patch(interpreter, '_patch_lang', patch_for_helpers_too)
        interpret(setattr)

        def add_libdevice(patch):
            """The interpreter has only stubs of CUDA's math library."""
            functions = {'nearbyint': torch.round, 'llrint': lambda x: x.round().long(), 'signbit': lambda x: x.signbit().int(), 'ilogb': lambda x: x.frexp().exponent - 1, 'fma': lambda x, y, z: (x.double() * y + z).to(x.dtype), 'mul_rn': torch.mul, 'rcp_rn': torch.reciprocal, 'cyl_bessel_i0': torch.special.i0, 'cyl_bessel_i1': torch.special.i1}

            def call(function, *args):
                operands = [interpreter.interpreter_semantic.to_tensor(arg) for arg in args]
                result = function(*(torch.from_numpy(x.handle.data.copy()) for x in operands)).numpy()
                dtype = tl.int1 if result.dtype == bool else getattr(tl, result.dtype.name)
                is_block = any((x.type.is_block() for x in operands))
                kind = tl.block_type(dtype, list(result.shape)) if is_block else dtype
                return tl.tensor(interpreter.TensorHandle(result, dtype), kind)
            for name in dir(tl.extra.libdevice):
                special = getattr(torch.special, name, None) or getattr(torch.special, f'bessel_{name}', None)
                function = functions.get(name) or getattr(torch, name, special)
                if function and (not name.startswith('_')) and (name != 'round'):
                    patch(tl.extra.libdevice, name, functools.partial(call, function))
        add_libdevice(setattr)

        def round_narrow_floats(patch):
            """The interpreter truncates to bfloat16 and float8, and computes with their bits as integers."""
            builder = interpreter.InterpreterBuilder
            cast, binary = (builder.cast_impl, builder.binary_op)
            narrow = {'bf16': torch.bfloat16, 'fp8e4nv': torch.float8_e4m3fn, 'fp8e5': torch.float8_e5m2}

            def rounding_cast(self, source, kind, rounding=None):
                old, new = (narrow.get(source.dtype.scalar.name), narrow.get(kind.scalar.name))
                if old:
                    wide = torch.from_numpy(source.data.copy()).view(old).float().numpy()
                    source = interpreter.TensorHandle(wide, tl.float32)
                if not new:
                    return cast(self, source, kind)
                bits = torch.uint16 if new.itemsize == 2 else torch.uint8
                data = torch.from_numpy(source.data.copy()).to(new).view(bits).numpy()
                return interpreter.TensorHandle(data, kind.scalar)

            def rounding_binary(self, x, y, op):
                if x.dtype.scalar.name not in narrow:
                    return binary(self, x, y, op)
                result = binary(self, self.cast_impl(x, tl.float32), self.cast_impl(y, tl.float32), op)
                return result if result.data.dtype == bool else self.cast_impl(result, x.dtype)
            patch(builder, 'cast_impl', rounding_cast)
            patch(builder, 'create_fp_to_fp', rounding_cast)
            patch(builder, 'binary_op', rounding_binary)
        round_narrow_floats(setattr)

        def combine_as_trees(patch):
            """Reductions and scans combine whole blocks, as on a GPU. The interpreter goes element by element."""
            reduce_slowly = interpreter.ReduceOps.generic_reduce

            def combine(self, left, right, inputs):
                operands = (self.to_tensor(data, x.dtype) for side in (left, right) for data, x in zip(side, inputs, strict=True))
                results = self.combine_fn(*operands)
                results = [results] if isinstance(results, tl.tensor) else results
                return [np.broadcast_to(x.handle.data, left[0].shape) for x in results]

            def reduce(self, inputs):
                if self.axis is None:
                    return reduce_slowly(self, inputs)
                blocks = [x.handle.data for x in inputs]
                while blocks[0].shape[self.axis] > 1:
                    left, right = zip(*(np.split(block, 2, self.axis) for block in blocks), strict=True)
                    blocks = combine(self, left, right, inputs)
                blocks = blocks if self.keep_dims else [block.squeeze(self.axis) for block in blocks]
                return [self.to_tensor(block, x.dtype) for block, x in zip(blocks, inputs, strict=True)]

            def scan(self, inputs):
                blocks = [x.handle.data for x in inputs]
                places = np.indices(blocks[0].shape)[self.axis]
                for step in range(int(places.max()).bit_length()):
                    combined = combine(self, [np.roll(x, 2 ** step, self.axis) for x in blocks], blocks, inputs)
                    blocks = [np.where(places < 2 ** step, old, new) for old, new in zip(blocks, combined, strict=True)]
                return [self.to_tensor(block, x.dtype) for block, x in zip(blocks, inputs, strict=True)]
            patch(interpreter.ReduceOps, 'generic_reduce', reduce)
            patch(interpreter.ScanOps, 'generic_scan', scan)
        combine_as_trees(setattr)

    if torch.cuda.is_available():
        print("The Triton kernels run on the GPU.")
        torch.set_default_device("cuda")
    else:
        print("There is no GPU, so the Triton kernels run in Triton's interpreter.")
        use_interpreter()

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("compiled:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
