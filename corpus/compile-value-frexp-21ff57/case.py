import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.frexp(x)


def get_inputs():
    return [torch.tensor([1.35e-43])]


if __name__ == "__main__":

    def use_interpreter():
        import functools
        import math
        import os
        import types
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

    if torch.cuda.is_available():
        print("The Triton kernels run on the GPU.")
        torch.set_default_device("cuda")
    else:
        print("There is no GPU, so the Triton kernels run in Triton's interpreter.")
        use_interpreter()

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
