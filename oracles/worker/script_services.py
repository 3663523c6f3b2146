"""What the controller can ask a worker about a plain script. The worker retires afterwards."""

from __future__ import annotations

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager.case import NoCase, load_case
from torchtrip.oracles.script import capturing
from torchtrip.oracles.script.running import Script
from torchtrip.oracles.types.request import Request
from torchtrip.oracles.types.script import Captured, Ending
from torchtrip.oracles.worker.server import retire, work_in


def _script(request: Request) -> Script:
    retire()
    work_in(request.input.folder)
    return Script(request.input.source, request.input.origin or "script.py")


def gives_no_case(request: Request) -> bool:
    """Whether importing it raises, or defines none. It raises for a case that has any other fault."""
    retire()
    work_in(request.input.folder)
    try:
        with load_case(request.input.source, request.input.origin):
            return False
    except NoCase:
        return True


def capture(request: Request, converts: bool) -> Captured:
    return capturing.capture(_script(request), converts)


def run(request: Request) -> Ending | None:
    """As it is, with the real converters."""
    with compat_export.raising_what_was_logged():
        return _script(request).run()
