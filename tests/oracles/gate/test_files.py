"""Files that were saved without torchtrip, against the model that they were made from and another."""

import copy
import importlib

import pytest
import torch

import torchtrip
from torchtrip.oracles.stages.registry import why_unavailable
from torchtrip.oracles.types import failing


class Masked(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(6, 24), torch.nn.Linear(24, 24)

    def forward(self, x, scale):
        return self.second(self.first(x).relu() * scale)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Masked().eval()


@pytest.fixture
def inputs():
    return torch.linspace(-2, 2, 18).reshape(3, 6), torch.linspace(0, 1, 72).reshape(3, 24)


def needs(path):
    if reason := why_unavailable(path):
        pytest.skip(reason)


def as_onnx(model, inputs, file, **options):
    torch.onnx.export(model, inputs, file, dynamo=True, verbose=False, **options)


def as_executorch(model, inputs, file):
    edge = importlib.import_module("executorch.exir").to_edge(torch.export.export(model, inputs))
    with open(file, "wb") as stream:
        stream.write(edge.to_executorch().buffer)


def as_aoti(model, inputs, file):
    inductor = importlib.import_module("torch._inductor")
    inductor.aoti_compile_and_package(torch.export.export(model, inputs), package_path=file)


def as_export(model, inputs, file):
    torch.export.save(torch.export.export(model, inputs), file)


def as_torchscript(model, inputs, file):
    torch.jit.trace(model, inputs).save(file)


def as_lite(model, inputs, file):
    torch.jit.trace(model, inputs)._save_for_lite_interpreter(file)


@pytest.mark.parametrize(
    ("path", "suffix", "save", "layer"),
    [
        ("export+save", "pt2", as_export, "second"),
        ("trace+save", "pt", as_torchscript, "second"),
        ("trace+lite", "ptl", as_lite, "second"),
        pytest.param("export+onnx", "onnx", as_onnx, "second", marks=pytest.mark.slow),
        pytest.param("export+executorch", "pte", as_executorch, None, marks=pytest.mark.slow),
        pytest.param("export+aoti", "pt2", as_aoti, None, marks=pytest.mark.slow),
    ],
)
def test_a_file_passes_for_its_model_and_for_no_other(model, inputs, tmp_path, path, suffix, save, layer):
    needs(path)
    save(model, inputs, file := str(tmp_path / f"my model.{suffix}"))
    (result,) = torchtrip.check(model, inputs, artifact=file)
    assert result.verdict == "pass" and len(result.calls) > 5, result.detail
    other = copy.deepcopy(model)
    other.second.weight.data = other.second.weight.data.half().float()
    (result,) = torchtrip.check(other, inputs, artifact=file)
    assert (result.kind, result.mismatch.module or None) == ("value", layer), result.notes


@pytest.mark.slow
def test_onnx_inputs_go_by_name_and_weights_may_lie_beside_the_file(model, inputs, tmp_path):
    needs("export+onnx")
    onnx, file = importlib.import_module("onnx"), str(tmp_path / "m.onnx")
    as_onnx(model, inputs, file, external_data=False)
    loaded = onnx.load(file)
    loaded.graph.input.reverse()
    onnx.save(loaded, file, save_as_external_data=True, size_threshold=0, location="weights.bin")
    assert (tmp_path / "weights.bin").stat().st_size > 2000
    torchtrip.assert_roundtrip(model, inputs, artifact=file, strict=True)


class Trims(torch.nn.Module):
    def forward(self, x, mask):
        return x * mask[: len(x)]


class Joins(torch.nn.Module):
    def forward(self, x, mask):
        return x * mask


def test_a_file_may_raise_where_sizes_disagree_that_the_example_has_equal(tmp_path):
    needs("trace+save")
    inputs = torch.linspace(1, 2, 3), torch.linspace(2, 3, 3)
    as_torchscript(Joins(), inputs, file := str(tmp_path / "m.pt"))
    (result,) = torchtrip.check(Trims(), inputs, artifact=file, dynamic_dims={"x": [0], "mask": [0]})
    assert result.verdict == "pass", result.detail
    assert any("one longer is refused" in note for note in result.notes)


class Attends(torch.nn.Module):
    """A decoder that reads an encoder. With `is_tied` it is right only where their lengths are equal."""

    def __init__(self, is_tied):
        super().__init__()
        self.is_tied = is_tied

    def forward(self, source, target, source_mask=None, target_mask=None):
        if source_mask is not None:
            source, target = source * source_mask, target * target_mask
        if self.is_tied:
            return target + (source + target * 0).amax(1, keepdim=True)
        return target + source.amax(1, keepdim=True)


@pytest.mark.parametrize("count", [2, 4], ids=["alone", "with masks"])
@pytest.mark.parametrize("save", ["trace", "export"])
def test_a_file_that_ties_two_free_lengths_is_no_pass(tmp_path, save, count):
    needs(f"{save}+save")
    masks = (torch.ones(2, 5, dtype=torch.int64) for _ in range(2))
    inputs = (torch.rand(2, 5), torch.rand(2, 5), *masks)[:count]
    file, verdicts = str(tmp_path / ("m.pt" if save == "trace" else "m.pt2")), []
    for saved in (Attends(is_tied=False), Attends(is_tied=True)):
        if save == "trace":
            as_torchscript(saved, inputs, file)
        else:
            shapes = [{1: torch.export.Dim.AUTO}] * count
            torch.export.save(torch.export.export(saved, inputs, dynamic_shapes=shapes), file)
        dims = {position: [1] for position in range(count)}
        (result,) = torchtrip.check(Attends(is_tied=False), inputs, artifact=file, dynamic_dims=dims)
        verdicts.append(result.verdict)
    assert verdicts == ["pass", "finding" if save == "trace" else "unsupported"]
    assert "one longer" in result.detail


class Pads(torch.nn.Module):
    def forward(self, x, mask):
        return x * torch.nn.functional.pad(mask, (0, len(x) - len(mask)))


class TiesWhenExported(Attends):
    def forward(self, source, target):
        self.is_tied = torch.compiler.is_compiling()
        return super().forward(source, target)


def test_a_mask_that_eager_cuts_may_also_be_refused_where_eager_pads_it(tmp_path):
    inputs = torch.linspace(1, 2, 3), torch.linspace(2, 3, 3)
    as_torchscript(Joins(), inputs, file := str(tmp_path / "m.pt"))
    (result,) = torchtrip.check(Pads(), inputs, artifact=file, dynamic_dims={"x": [0], "mask": [0]})
    assert result.verdict == "pass" and sum("is refused" in note for note in result.notes) == 2


@pytest.mark.parametrize(
    ("memory", "verdict"),
    [(lambda x, y: x.view(y.size(0), -1).mean(1, True), "pass"), (lambda x, y: x.mean(), "finding")],
    ids=["a batch that a view lets through", "sequences"],
)
def test_only_samples_that_belong_together_need_not_part(tmp_path, memory, verdict):
    class Reads(torch.nn.Module):
        def forward(self, x, y):
            return y + memory(x + (y * 0 if torch.jit.is_tracing() else 0), y)

    as_torchscript(Reads(), inputs := (torch.rand(2, 6), torch.rand(2, 6)), file := str(tmp_path / "m.pt"))
    (result,) = torchtrip.check(Reads(), inputs, artifact=file, dynamic_dims={0: [0], 1: [0]})
    assert result.verdict == verdict, result.detail


def test_an_export_that_ties_two_free_lengths_is_no_pass():
    inputs, dims = (torch.rand(2, 5), torch.rand(2, 5)), {0: [1], 1: [1]}
    (result,) = torchtrip.check(TiesWhenExported(False), inputs, paths="export", dynamic_dims=dims)
    assert result.rule == "export-input-specialized" and "one longer" in result.detail


def test_inputs_that_do_not_fit_are_named(model, inputs, tmp_path):
    needs("export+save")
    as_export(model, inputs, file := str(tmp_path / "m.pt2"))
    with pytest.raises(ValueError, match=r"do not fit: input x of m.pt2 is float32\[3, 6\], and is given"):
        torchtrip.check(model, [x[:2] for x in inputs], artifact=file)
    with pytest.raises(ValueError, match="takes x, scale, and call 0 has input"):
        torchtrip.check(model.first, inputs[:1], artifact=file)


def test_a_file_with_a_fixed_batch_does_not_pass_for_a_dynamic_one(model, inputs, tmp_path):
    needs("export+save")
    as_export(model, inputs, file := str(tmp_path / "m.pt2"))
    (result,) = torchtrip.check(model, inputs, artifact=file, dynamic_dims={"x": [0], "scale": [0]})
    assert (result.verdict, result.rule) == ("unsupported", "artifact-input-specialized")


def test_a_damaged_file_fails_and_a_state_dict_is_refused(model, inputs, tmp_path):
    needs("trace+save")
    as_torchscript(model, inputs, str(file := tmp_path / "m.pt"))
    file.write_bytes(file.read_bytes()[:500])
    assert torchtrip.check(model, inputs, artifact=file)[0].rank == "unloadable"
    torch.save(model.state_dict(), file)
    with pytest.raises(ValueError, match=r"is from torch\.save"):
        torchtrip.check(model, inputs, artifact=file)


class Both(torch.nn.Module):
    def __init__(self, *names):
        super().__init__()
        self.names = names

    def forward(self, x):
        return {name: x * len(name) for name in self.names}


@pytest.fixture
def against(inputs, tmp_path):
    """The result for one model against the file of another."""

    def run(model, saved, save=as_export, **settings):
        save(saved, inputs[:1], file := str(tmp_path / ("m.pt2" if save is as_export else "m.pt")))
        return torchtrip.check(model, inputs[:1], artifact=file, **settings)[0]

    return run


def test_an_output_that_one_side_lacks_is_no_pass_unless_it_is_ignored(against):
    both, one = Both("logits", "hidden"), Both("hidden")
    for model, saved in ((both, one), (one, both)):
        result = against(model, saved, metric="cosine>=0.9")
        assert result.rule == "output-not-compared" and "output['logits']" in result.detail
        result = against(model, saved, ignore_outputs="logits")
        assert (result.verdict, result.ignored_outputs) == ("pass", ("output['logits']",))


def test_ignoring_every_output_is_no_pass(against):
    assert against(Both("a"), Both("a"), ignore_outputs=["a"]).rule == "output-not-compared"


def test_outputs_with_other_names_are_paired_by_position_and_the_pairs_are_told(against):
    result = against(Both("a", "bb"), Both("a", "cc"))
    assert result.verdict == "pass" and "output['bb'] with output['cc']" in result.notes[0]
    assert against(Both("a", "bb"), Both("a", "c")).kind == "value"


class Returning(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_an_unnamed_output_that_the_file_lacks_is_named_by_its_place(against):
    three, two = Returning(lambda x: (x + 1, x.sum(0), x * 2)), Returning(lambda x: (x + 1, x * 2))
    assert "with output[1]" in against(three, two, as_torchscript).detail
    assert against(three, two, as_torchscript, ignore_outputs=1).verdict == "pass"


@pytest.mark.parametrize(
    ("saved", "verdict"),
    [
        (lambda x: (x, x.argmax(), x.max() / 3), "pass"),
        (lambda x: (x, x.argmin(), x.max() / 3), "finding"),
        (lambda x: (x, x.argmax(), x.max() / 3.01), "finding"),
        (lambda x: x, "inconclusive"),
    ],
)
def test_python_numbers_are_compared_with_a_files_tensors(against, saved, verdict):
    model = Returning(lambda x: (x, int(x.argmax()), float(x.max()) / 3))
    assert against(model, Returning(saved), as_torchscript).verdict == verdict


@pytest.mark.parametrize(
    ("dims", "verdict"), [([0], "pass"), ({0: torch.export.Dim("n", max=64)}, "unsupported")]
)
def test_a_file_must_take_the_declared_range_and_no_more(model, inputs, tmp_path, dims, verdict):
    program = torch.export.export(
        model.first, inputs[:1], dynamic_shapes=[{0: torch.export.Dim("n", max=16)}]
    )
    torch.export.save(program, file := str(tmp_path / "m.pt2"))
    assert (
        torchtrip.check(model.first, inputs[:1], artifact=file, dynamic_dims={0: dims})[0].verdict == verdict
    )


@pytest.mark.slow
def test_a_pte_file_takes_keywords_in_the_order_of_the_call(model, inputs, tmp_path):
    needs("export+executorch")
    keywords, file = {"scale": inputs[1], "x": inputs[0]}, tmp_path / "m.pte"
    edge = importlib.import_module("executorch.exir").to_edge(torch.export.export(model, (), keywords))
    file.write_bytes(edge.to_executorch().buffer)
    torchtrip.assert_roundtrip(model, (), keywords, artifact=file, strict=True)


@pytest.mark.slow
def test_a_package_with_a_dynamic_batch_passes(model, inputs, tmp_path):
    needs("export+aoti")
    program = torch.export.export(model.first, inputs[:1], dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    file = str(tmp_path / "m.pt2")
    importlib.import_module("torch._inductor").aoti_compile_and_package(program, package_path=file)
    torchtrip.assert_roundtrip(model.first, inputs[:1], artifact=file, dynamic_dims={0: [0]}, strict=True)


def as_legacy_onnx(model, inputs, file):
    torch.onnx.export(model, inputs, file, dynamo=False)


@pytest.mark.parametrize(
    ("save", "suffix"), [(as_torchscript, "pt"), (as_export, "pt2"), (as_legacy_onnx, "onnx")]
)
def test_a_half_file_is_cast_compared_and_said_so(inputs, tmp_path, save, suffix):
    needs("onnx-legacy" if suffix == "onnx" else "export+save")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(6, 24), torch.nn.BatchNorm1d(24)).eval()
    save(copy.deepcopy(model).half(), (inputs[0].half(),), file := str(tmp_path / f"m.{suffix}"))
    (result,) = torchtrip.check(model, inputs[0], artifact=file, metric="cosine>=0.999")
    assert result.verdict == "pass" and "inputs are cast from float32 to float16" in " ".join(result.notes), (
        result
    )
    assert torchtrip.check(model, inputs[0], artifact=file, vary=False)[0].kind == "value"
    model[0].bias.data += 0.3
    assert torchtrip.check(model, inputs[0], artifact=file, metric="cosine>=0.999")[0].kind == "value"


def test_a_program_in_an_archive_may_have_any_name(model, inputs, tmp_path):
    package = pytest.importorskip("torch.export.pt2_archive._package").package_pt2
    program, file = torch.export.export(model, inputs), str(tmp_path / "m.pt2")
    package(file, exported_programs={"encoder": program})
    torchtrip.assert_roundtrip(model, inputs, artifact=file, vary=False)
    package(file, exported_programs={"encoder": program, "decoder": program})
    with pytest.raises(ValueError, match="holds decoder, encoder"):
        torchtrip.check(model, inputs, artifact=file)


@pytest.mark.slow
def test_a_pte_file_finds_its_weights_beside_it(model, inputs, tmp_path):
    needs("export+executorch")
    exir = importlib.import_module("executorch.exir")
    edge = exir.to_edge(torch.export.export(model, inputs))
    program = edge.to_executorch(exir.ExecutorchBackendConfig(external_constants=True))
    (file := tmp_path / "m.pte").write_bytes(program.buffer)
    program.write_tensor_data_to_file(str(tmp_path))
    (result,) = torchtrip.check(model, inputs, artifact=file)
    assert result.verdict == "pass" and ".ptd" in result.notes[0], result
    model.second.bias.data += 0.01
    assert torchtrip.check(model, inputs, artifact=file)[0].kind == "value"


@pytest.mark.slow
def test_an_onnx_file_takes_and_gives_complex_numbers_as_pairs(tmp_path):
    needs("export+onnx")
    x, model = torch.randn(3, 4, dtype=torch.complex64), Returning(lambda x: x * x).eval()
    as_onnx(model, (x,), file := str(tmp_path / "m.onnx"))
    torchtrip.assert_roundtrip(model, x, artifact=file)
    assert torchtrip.check(Returning(lambda x: x * x.conj()), x, artifact=file)[0].kind == "value"


@pytest.mark.parametrize("is_file", [True, False], ids=["file", "path"])
def test_a_provider_that_leaves_the_model_to_the_cpu_has_not_passed(model, inputs, tmp_path, is_file):
    needs("onnx-legacy")
    as_legacy_onnx(model, inputs, file := str(tmp_path / "m.onnx"))
    target = {"artifact": file} if is_file else {"paths": "onnx-legacy"}

    def checked(**settings):
        return torchtrip.check(model, inputs, vary=False, **target, **settings)[0]

    # Each build has Azure's provider, which takes no ordinary node, or else lacks it.
    for providers in ("NoSuch", "Azure", ["Azure", "CPU"]):
        assert (result := checked(providers=providers)).rule == "provider-fallback"
    # It fails in a group too, where other refusals are only reported.
    assert failing.fails(result, [result, checked()], {result.path: False})
    options = {
        "optimized_model_filepath": tmp_path / "optimized.onnx",
        "graph_optimization_level": "ORT_ENABLE_BASIC",
    }
    assert checked(providers="cpu", session_options=options).verdict == "pass"
    assert (tmp_path / "optimized.onnx").exists()
    assert "no session option threads" in checked(session_options={"threads": 2}).detail


def test_a_provider_that_nothing_used_is_refused(model, inputs):
    with pytest.raises(ValueError, match="no path or file ran with them"):
        torchtrip.check(model, inputs, paths="trace", vary=False, providers="CUDA")


class Counting(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        self.total.add_(self.step)
        return x * 2


@pytest.mark.parametrize(("step", "kind"), [(1, None), (2, "state")])
@pytest.mark.parametrize("suffix", ["pt", "pt2"])
def test_a_files_buffers_are_compared(tmp_path, suffix, step, kind):
    file, inputs = str(tmp_path / f"model.{suffix}"), (torch.ones(3),)
    needs("script+save" if suffix == "pt" else "export+save")
    torch.jit.script(Counting(step)).save(file) if suffix == "pt" else as_export(Counting(step), inputs, file)
    (result,) = torchtrip.check(Counting(1), inputs, artifact=file)
    assert (result.verdict, result.kind) == ("finding" if kind else "pass", kind), result.detail


class Norm(torch.nn.Module):
    def __init__(self, eps, is_written_out):
        super().__init__()
        self.eps, self.is_written_out = eps, is_written_out

    def forward(self, x):
        if not self.is_written_out:
            return torch.nn.functional.rms_norm(x, [8], eps=self.eps)
        eps = torch.finfo(x.dtype).eps if self.eps is None else self.eps
        return x / (x.square().mean(-1, keepdim=True) + eps).sqrt()


@pytest.mark.parametrize(("eps", "verdict"), [(2**-23, "pass"), (0.0, "finding")])
@pytest.mark.parametrize("is_written_out", [False, True])
def test_an_eps_that_comes_from_the_dtype_is_no_rounding(tmp_path, is_written_out, eps, verdict):
    needs("trace+save")
    if not hasattr(torch, "rms_norm"):
        pytest.skip("this torch has no rms_norm")
    inputs = (torch.linspace(-1e-4, 2e-4, 16).view(2, 8),)
    as_torchscript(Norm(eps, not is_written_out), inputs, file := str(tmp_path / "model.pt"))
    assert torchtrip.check(Norm(None, is_written_out), inputs, artifact=file)[0].verdict == verdict
