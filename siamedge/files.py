"""Files and folders that are written whole or not at all."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def real_path(path: Path) -> Path:
    """Return the absolute path, through links. Unlike `Path.resolve`, it does not raise on a loop."""
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a terminal or the like of /dev/null, which is written to and never replaced."""
    return path.is_fifo() or path.is_char_device() or path.is_socket()


def blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        yield from iter(lambda: stream.read(1 << 20), b"")


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    for block in blocks(path):
        digest.update(block)
    return digest.hexdigest()


def contents_digest(paths: Iterable[Path]) -> str:
    """Return a SHA-256 of the files' contents, whatever their paths."""
    return hashlib.sha256("".join(map(file_digest, paths)).encode()).hexdigest()


def file_state(path: Path) -> tuple[int, ...]:
    """Return status fields that change when the file does. Tools can put back an mtime, but not a ctime."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def code_digest(*places: Path) -> str:
    """Return a SHA-256 of the source files at or under these paths, to key cached results."""
    paths = [path for place in places for path in [place, *sorted(place.rglob("*"))]]
    return contents_digest(path for path in paths if path.suffix in (".py", ".cu"))


def _scratch_name(suffix: str = "") -> str:
    return f".siamedge-{uuid.uuid4().hex[:8]}{suffix}"


def _sibling(path: Path) -> Path:
    # Beside the destination, so that the rename stays on one file system; same suffix, for format sniffers.
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(_scratch_name(path.suffix))


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path`, or what it links to, if the block succeeds."""
    path = real_path(path)
    scratch = _sibling(path)
    try:
        yield scratch
        with suppress(OSError):
            shutil.copymode(path, scratch)
        try:
            scratch.replace(path)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            shutil.copyfile(scratch, path)  # the file is itself a mount point, as `docker -v` makes it
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def scratch_folder(destination: Path) -> Iterator[Path]:
    """Yield a hidden folder for the block, on the file system that the folder `destination` is or will be on."""
    destination = real_path(destination)
    scratch = next(place for place in (destination, *destination.parents) if place.exists()) / _scratch_name()
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty scratch folder that replaces `path`, and all in it, if the block succeeds.

    It is for the cache. A user's folder is written through `Outputs`.
    """
    path = path.resolve()
    scratch, previous = _sibling(path), _sibling(path)
    scratch.mkdir()
    try:
        yield scratch
        if path.exists():
            path.rename(previous)
        try:
            scratch.rename(path)
        except BaseException:
            if previous.exists():
                previous.rename(path)
            raise
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
