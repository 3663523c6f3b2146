"""The one line that stands for an error is its root cause, without the names that one model brings."""

import pytest

from torchtrip.oracles.run.errors import judge_error
from torchtrip.oracles.types.error_text import headline
from torchtrip.oracles.types.mismatch import Phase, Step

SAVED = {
    "RuntimeError: The following operation failed in the TorchScript interpreter.\n"
    "Traceback of TorchScript (most recent call last):\n  File <x>, line 3\nRuntimeError: bad size": (
        "RuntimeError: bad size"
    ),
    "Unsupported: Unsupported method call\n  Explanation: cannot trace method `values`\n"
    "  Hint: Avoid it": "Unsupported: Unsupported method call: cannot trace method `values`",
    "TorchRuntimeError: Dynamo failed to run FX node with fake tensors: call_function <built-in method add>"
    "(*(FakeTensor(..., size=(1, s15)), 1), **{}): got RuntimeError('ranks differ')\n\nfrom user code:": (
        "RuntimeError: ranks differ"
    ),
    "TorchRuntimeError: RuntimeError when making fake tensor call\n  Explanation: Dynamo failed to run FX "
    "node with fake tensors: call_method view(*(FakeTensor(..., size=(2,)), [3]), **{}): "
    "got ValueError('no such view')\n  Hint: Check your code": "ValueError: no such view",
    "Unsupported: TypeError when making fake tensor call\n  Explanation: \n\n\n  Developer debug context: "
    "TypeError <function sym_float at 0x1f>: not a number: SymBool\n": "TypeError: not a number: SymBool",
    "RuntimeError: Error while lowering: [] aten::stack, xla_shape=pred[2,1]{1,0}, dynamic_dims: (), dim=0\n"
    "XLA builder error: INVALID_ARGUMENT: Types differ: PRED vs U8.: \nFrames:\n": (
        "RuntimeError: Types differ: PRED vs U8. (lowering aten::stack)"
    ),
    "RuntimeError: Error while lowering: [] aten::cumsum, xla_shape=f32[0]{0}\nXLA builder error: "
    "INVALID_ARGUMENT: Window goo.gle/debugstr  \ndimensions {\n  stride: 1\n}\n is empty.: \nFrames:": (
        "RuntimeError: Window dimensions { stride: 1 } is empty. (lowering aten::cumsum)"
    ),
    "BackendCompilerFailed: backend='inductor' raised:\nAssertionError: no stride\n\nSet TORCH_LOGS": (
        "AssertionError: no stride"
    ),
    "Fail: [ONNXRuntimeError] : 1 : FAIL : Node (/model/ReduceMin) Op (ReduceMin) axis is out of range": (
        "Fail: Node Op (ReduceMin) axis is out of range"
    ),
    "InvalidGraph: [ONNXRuntimeError] : 10 : INVALID_GRAPH : Type 'tensor(bool)' of input parameter (z) of "
    "operator (Clip) in node (node_Clip_2) is invalid.": (
        "InvalidGraph: Type 'tensor(bool)' of input parameter of operator (Clip) in node is invalid."
    ),
    "AssertionError: ": "AssertionError",
}


@pytest.mark.parametrize("message", SAVED, ids=lambda message: message.split(":")[0])
def test_the_headline(message):
    assert headline(message) == SAVED[message]


def test_the_message_comes_from_the_innermost_cause():
    wrapper = RuntimeError("Failed to convert the exported program. This is step 3/3")
    wrapper.__cause__ = KeyError("weight")
    assert (
        judge_error("export+onnx", wrapper, (), Step("onnx", Phase.CONVERT)).mismatch.message
        == "KeyError: 'weight'"
    )


@pytest.mark.slow
def test_executorchs_error_number_is_replaced_by_what_it_logged(source, judge):
    result = judge(source("return x.sort().values"), "export+executorch")
    assert "sort" in result.detail


def test_blaming_a_failed_script_keeps_its_first_error(source, judge):
    text = source("return torch.nn.functional.relu6(3 // x)")
    assert "relu6" in judge(text, "script+freeze").detail
