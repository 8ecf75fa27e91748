"""Standard output and error whose reader may leave early, as ``head`` does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from orbitwise._core.errors import Error


class Forgiving:
    """Drops what nobody reads any more, so that the command still ends with its own status."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiving():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes once more as it exits, and would complain then.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self._stream.fileno())
            os.close(nowhere)
            if not isinstance(error, BrokenPipeError):
                raise Error(f"Cannot print: {error.strerror}. Send the output elsewhere.") from None
