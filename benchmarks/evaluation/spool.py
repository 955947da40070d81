"""Decoded frames, kept for runs that go backwards. A video decodes only forwards, and seeks inexactly."""

import tempfile
from collections import defaultdict
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

import numpy as np

from siamedge.runtime.model import cache_folder

MEMORY_BYTES = 256 << 20


class _Stored(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    nbytes: int


class Spool:
    """Holds frames in memory up to a limit, and the rest in a nameless file, which no crash can leave behind."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._room = stack, MEMORY_BYTES
        self._frames: dict[int, np.ndarray | _Stored] = {}
        self._free_offsets: dict[int, list[int]] = defaultdict(list)  # by size
        self._file: IO[bytes] | None = None

    def put(self, index: int, frame: np.ndarray) -> None:
        if frame.nbytes <= self._room:
            self._frames[index] = frame
            self._room -= frame.nbytes
            return
        try:
            file = self._file = self._file or self._stack.enter_context(_nameless_file())
            free = self._free_offsets[frame.nbytes]
            offset = file.seek(free.pop()) if free else file.seek(0, 2)
            file.write(np.ascontiguousarray(frame).data)
            file.flush()
        except OSError as error:
            raise OSError(
                f"frames for a backward run cannot be kept in {cache_folder()} ({error.strerror}); "
                "use fewer --jobs, or set XDG_CACHE_HOME to a disk with room"
            ) from None
        self._frames[index] = _Stored(offset, frame.shape, frame.dtype, frame.nbytes)

    def get(self, index: int) -> np.ndarray:
        kept = self._frames[index]
        if not isinstance(kept, _Stored):
            return kept
        assert self._file is not None
        self._file.seek(kept.offset)
        return np.frombuffer(self._file.read(kept.nbytes), kept.dtype).reshape(kept.shape)

    def drop_before(self, index: int) -> None:
        for old in [key for key in self._frames if key < index]:
            kept = self._frames.pop(old)
            if isinstance(kept, _Stored):
                self._free_offsets[kept.nbytes].append(kept.offset)
            else:
                self._room += kept.nbytes


def _nameless_file() -> IO[bytes]:
    # The cache comes first, since /tmp is often held in memory.
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache_folder())
    return tempfile.TemporaryFile()
