"""JSON lines over a socket of their own, which a model's `print` cannot reach."""

from __future__ import annotations

import json
import socket
from collections.abc import Sequence
from typing import Any

from torchtrip.oracles.types import records

Message = dict[str, Any]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._unread = bytearray()
        # The file descriptors that came with the messages so far.
        self.descriptors: list[int] = []

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        data = json.dumps(records.dump(message)).encode() + b"\n"
        self._connection.settimeout(None)
        if descriptors:
            data = data[socket.send_fds(self._connection, [data], descriptors) :]
        if data:
            self._connection.sendall(data)

    def receive(self, timeout: float | None = None) -> Message:
        """Raises TimeoutError if nothing comes in time, and EOFError when the other side has gone."""
        self._connection.settimeout(timeout)
        while (end := self._unread.find(b"\n")) < 0:
            try:
                data, descriptors, _, _ = socket.recv_fds(self._connection, 1 << 16, 4)
            except ConnectionError:
                raise EOFError from None
            if not data:
                raise EOFError
            self._unread += data
            self.descriptors += descriptors
        message: Message = json.loads(self._unread[:end])
        del self._unread[: end + 1]
        return message

    def close(self) -> None:
        self._connection.close()
