"""Keeps eager's results of many large calls in a temporary file, as one call is compared at a time."""

from __future__ import annotations

import ctypes
import functools
import mmap
import tempfile
from typing import IO, Any

import torch

from torchtrip.oracles.eager.observe import Nodes

# This much stays in memory, so that most cases never touch the disk.
_IN_MEMORY = 32e6
_LEAST_BYTES = 16 * mmap.PAGESIZE
# The file is sparse, and takes only what is written.
_ROOM = 1 << 36


class Shelf:
    def __init__(self) -> None:
        self._seen = self._used = 0

    @functools.cached_property
    def _file(self) -> tuple[IO[bytes], mmap.mmap]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.truncate(_ROOM)
        return file, mmap.mmap(file.fileno(), _ROOM)

    def put(self, nodes: Nodes) -> Nodes:
        """The same nodes. Their large tensors are read from the file when they are used."""
        return {key: self._put(node) for key, node in nodes.items()}

    def _put(self, node: Any) -> Any:
        if type(node) is not torch.Tensor or node.layout != torch.strided:
            return node
        storage = node.untyped_storage()
        self._seen += (size := storage.nbytes())
        if self._seen < _IN_MEMORY or not _LEAST_BYTES <= size <= _ROOM - self._used:
            return node
        file, memory = self._file
        # Writing to the mapping would end in SIGBUS on a full disk, where this raises.
        file.seek(start := self._used)
        file.write((ctypes.c_char * size).from_address(storage.data_ptr()))
        file.flush()
        self._used += size + -size % mmap.PAGESIZE
        flat = torch.frombuffer(memory, dtype=node.dtype, count=size // node.element_size(), offset=start)
        return flat.as_strided(node.shape, node.stride(), node.storage_offset())

    def release(self) -> None:
        """Gives back the memory of what has been read. The tensors stay valid."""
        if self._used:
            self._file[1].madvise(mmap.MADV_DONTNEED, 0, self._used)
