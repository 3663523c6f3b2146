"""An entry's text is the same on every machine."""

from torchtrip.harness.triage.describing import stable


def test_a_frame_that_was_cut_short_names_no_folder():
    frame = "c10::Error() + 0x80 (0x7f3a11c0ffee in /opt/env/lib/python3.11/site-p"
    assert stable(frame) == "c10::Error() + 0x80 (0x..."
    assert stable(f"{frame}ackages/torch/lib/libc10.so)").endswith("(0x... in torch/lib/libc10.so)")
