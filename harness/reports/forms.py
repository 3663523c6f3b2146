"""What each project's issue form asks for."""

from __future__ import annotations

from dataclasses import dataclass

from torchtrip.harness.corpus import components

_COLLECT_ENV = "Add the output of `python -m torch.utils.collect_env` under Versions."


@dataclass(frozen=True)
class Form:
    description: str = "🐛 Describe the bug"
    # The headings that it has of its own. Without one, that part goes under the heading before it.
    reproducer: str = ""
    error: str = ""
    versions: str = "Versions"
    # For the person who files.
    advice: str = ""
    # Short questions with their answers, in which a package's name in braces stands for its version.
    answers: tuple[tuple[str, str], ...] = ()


_COMPILER = Form(
    error="Error logs", advice=f'Use the torch.compile form, and the label "topic: fuzzer". {_COLLECT_ENV}'
)
_FORMS = {
    components.PYTORCH: Form(advice=_COLLECT_ENV),
    components.EXECUTORCH: Form(advice=_COLLECT_ENV),
    components.XLA: Form("🐛 Bug", "To Reproduce", versions="Environment"),
    components.ONNXRUNTIME: Form(
        "Describe the issue",
        "To reproduce",
        advice="Use the General form, and add your system's version.",
        answers=(
            ("Platform and architecture", "{platform}"),
            ("ONNX Runtime Installation", "Released Package"),
            ("ONNX Runtime Version or Commit ID", "{onnxruntime}"),
            ("ONNX Runtime API", "Python"),
            ("Execution Provider", "Default CPU"),
        ),
    ),
}


def form_for(culprit: tuple[str, ...]) -> Form:
    if culprit[0] in ("compile", "aoti"):
        return _COMPILER
    return _FORMS.get(components.component(culprit).project or "", Form("Description", "To reproduce"))
