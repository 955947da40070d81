"""The one rule for every file that a command writes.

A file is replaced only if the same command made it from the same things, and nobody has changed it since.
`overwrite` lifts that, but never for an input. Empty files, devices and pipes hold nothing to lose.

Each file carries a mark of who wrote which bytes: an extended attribute, or a hidden file beside it on file
systems that have none. Nothing is kept in the cache, so clearing that changes nothing.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from siamedge.files import atomic_write, blocks, file_digest, is_stream, real_path, scratch_folder

_ATTRIBUTE = "user.siamedge"


class _Mark(NamedTuple):
    command: str
    origin: str  # a digest of what the file was made from
    content: str  # SHA-256


class Outputs:
    """Keeps a command from replacing the user's files. Call `check` before the work; writing checks again.

    `made_from` tells this job from the command's others: paths count by their place, strings by their value.
    `inputs` are the files that the run reads.
    """

    def __init__(
        self,
        command: str,
        made_from: Iterable[str | Path] = (),
        inputs: Iterable[Path] = (),
        overwrite: bool = False,
    ) -> None:
        self._command, self._overwrite = command, overwrite
        self._made_from = [real_path(item) if isinstance(item, Path) else item for item in made_from]
        self._inputs = {_inode(path) for path in inputs if path.is_file()}

    def check(self, *paths: Path) -> None:
        """Raise ValueError or OSError, naming the file, unless all of them may be written."""
        files = [path for path in paths if not is_stream(path)]
        places: dict[Path, Path] = {}
        for path in files:
            if (other := places.setdefault(real_path(path), path)) != path:
                raise ValueError(f"{other} and {path} are one file; each output needs its own")
            if path.is_file() and _inode(path) in self._inputs:
                raise ValueError(f"{path} is an input; writing it would destroy it")
            _check_writable(path)
        for path in files:
            if not self._overwrite and (objection := self._objection(path)):
                raise ValueError(f"{path} {objection}; name another place, or pass --overwrite to replace it")

    def wrote(self, path: Path) -> bool:
        """Whether the file is this job's, and unchanged."""
        return path.is_file() and _read_mark(path) == self._mark(path, file_digest(path))

    def adopt(self, path: Path) -> None:
        """Mark a file as this job's, as it is now."""
        _write_mark(path, self._mark(path, file_digest(path)))

    def remove(self, path: Path) -> None:
        """Delete a file that could have been replaced."""
        self.check(path)
        path.unlink(missing_ok=True)
        _sidecar(path).unlink(missing_ok=True)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a scratch path that replaces `path`, or what it links to, if the block succeeds."""
        if is_stream(path):
            with tempfile.TemporaryDirectory() as folder:
                yield (scratch := Path(folder, path.name))
                with path.open("wb") as stream:
                    stream.writelines(blocks(scratch))
            return
        with atomic_write(path) as scratch:
            yield scratch
            self.check(path)
            mark = self._mark(path, file_digest(scratch))
            _set_attribute(scratch, mark)  # so that the file and its mark arrive together
        _write_mark(path, mark)

    @contextmanager
    def growing(self, path: Path) -> Iterator[Callable[[], None]]:
        """For a file that is written in place, so that it is of use during the run and after a crash.

        Yields a function to call after each write. It keeps the mark true of a run that is killed.
        """
        self.check(path)
        if is_stream(path):
            yield lambda: None
            return
        real = real_path(path)
        real.parent.mkdir(parents=True, exist_ok=True)
        if real.exists() and real.stat().st_nlink > 1:
            real.unlink()  # its other names, such as a backup's, keep what they have
        real.write_bytes(b"")
        digest, mark, length = hashlib.sha256(), self._mark(real, ""), 0

        def note() -> None:
            nonlocal length
            # A user may move or delete the file while it is still being written.
            with suppress(FileNotFoundError), real.open("rb") as written:
                written.seek(length)
                if added := written.read():
                    digest.update(added)
                    length += len(added)
                    _write_mark(real, mark._replace(content=digest.hexdigest()))

        try:
            yield note
        finally:
            if real.is_file():
                self.adopt(real)  # closing a video rewrites its header

    @contextmanager
    def filling(self, folder: Path, dropped: Iterable[str] = ()) -> Iterator[Path]:
        """Yield a scratch folder. If the block succeeds its files move into `folder`, all or none.

        The files named in `dropped` go. The folder itself and all else in it stay, since it may be a mount
        point or a shell's working directory.
        """
        with scratch_folder(folder) as scratch:
            new, old = scratch / "new", scratch / "old"
            new.mkdir()
            old.mkdir()
            yield new
            names = sorted(str(path.relative_to(new)) for path in new.rglob("*") if path.is_file())
            leaving = [name for name in sorted({*names, *dropped}) if os.path.lexists(folder / name)]
            self.check(*(folder / name for name in leaving))
            marks = {
                name: self._mark(real_path(folder) / name, file_digest(new / name), False) for name in names
            }
            for name, mark in marks.items():
                _set_attribute(new / name, mark)
            real_path(folder).mkdir(parents=True, exist_ok=True)
            _move_all(
                [(folder / name, old / name) for name in leaving]
                + [(new / name, folder / name) for name in names]
            )
            for name in leaving:
                _sidecar(folder / name).unlink(missing_ok=True)
            for name, mark in marks.items():
                _write_mark(folder / name, mark)

    def _objection(self, path: Path) -> str | None:
        if not path.exists() or not path.stat().st_size:
            return None
        mark = _read_mark(path)
        if mark is None:
            return f"exists, with no record that `siamedge {self._command}` wrote it"
        if mark.command != self._command:
            return f"was written by `siamedge {mark.command}`"
        if mark.content != file_digest(path):
            return f"has been changed since `siamedge {self._command}` wrote it"
        if mark != self._mark(path, mark.content):
            return f"was written by `siamedge {self._command}` from other input"
        return None

    def _mark(self, path: Path, content: str, follow_link: bool = True) -> _Mark:
        # Places are relative, so that a project can be moved or mounted elsewhere as a whole.
        home = (real_path(path) if follow_link else path).parent
        origin = [os.path.relpath(item, home) if isinstance(item, Path) else item for item in self._made_from]
        return _Mark(self._command, hashlib.sha256(ascii(origin).encode()).hexdigest()[:16], content)


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_writable(path: Path) -> None:
    real = real_path(path)
    existing = next(place for place in (real, *real.parents) if os.path.lexists(place))
    if not (existing.is_file() if existing == real else existing.is_dir()):
        problem = "it is not a file" if existing == real else f"{existing} is not a folder"
        raise OSError(f"{path} cannot be written: {problem}")
    if not os.access(existing, os.W_OK):
        raise OSError(f"{path} cannot be written: {existing} is read-only")


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            shutil.move(destination, source)
        raise


def _sidecar(path: Path) -> Path:
    return path.with_name(
        f".{path.name[:60]}.{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}.siamedge"
    )


def _set_attribute(path: Path, mark: _Mark) -> bool:
    try:
        os.setxattr(path, _ATTRIBUTE, " ".join(mark).encode())
    except (
        OSError,
        AttributeError,
    ):  # FAT and some network disks have none, and Python has them on Linux only
        return False
    return True


def _write_mark(path: Path, mark: _Mark) -> None:
    if not _set_attribute(path, mark):
        with suppress(OSError):  # the file itself is whole, and without a mark it is only safer
            _sidecar(real_path(path)).write_text(" ".join(mark), encoding="utf-8")


def _read_mark(path: Path) -> _Mark | None:
    for read in (lambda: os.getxattr(path, _ATTRIBUTE), _sidecar(real_path(path)).read_bytes):
        with suppress(OSError, AttributeError, ValueError, TypeError):
            return _Mark(*read().decode().split())
    return None
