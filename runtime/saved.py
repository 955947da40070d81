"""Targets in a file: NumPy's .npz, of plain arrays only, so that reading it runs no code."""

import os
import tempfile
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from .errors import ModelError
from .model import ModelSpec

FORMAT_VERSION = 1
_MARK = "siamedge_targets"  # the array that holds the version
_MAX_BYTES = 1 << 30  # unpacked; 1,024 targets of the bundled model take 40 MB

Arrays = dict[str, np.ndarray]


def write_targets(path: Path, spec: ModelSpec, header: Arrays, targets: dict[int, Arrays]) -> None:
    """Write the file whole or not at all. It replaces only a file of the same kind."""
    path = Path(os.path.realpath(path))
    if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_ours(path))):
        raise FileExistsError(f"{path} is not a file of saved targets, so it is not replaced")
    arrays = {f"{key}/{name}": array for key, own in targets.items() for name, array in own.items()}
    arrays |= {_MARK: np.array(FORMAT_VERSION), "model": np.array(spec.identity), **header}
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".siamedge-") as folder:
        with (scratch := Path(folder, "targets")).open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())  # the restart may be a power cut
        scratch.replace(path)


def read_targets(path: Path, spec: ModelSpec) -> tuple[Arrays, dict[int, Arrays]]:
    """Return the header and each target's arrays. Raises ValueError, or ModelError for another model's file."""
    header: Arrays = {}
    targets: dict[int, Arrays] = defaultdict(dict)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise ValueError(f"it unpacks to more than {_MAX_BYTES} bytes")
        with np.load(path, allow_pickle=False) as file:
            version, model = int(file[_MARK]), str(file["model"])
            for name in set(file.files) - {_MARK, "model"} if version == FORMAT_VERSION else ():
                key, _, own_name = name.rpartition("/")
                (targets[int(key)] if key else header)[own_name] = array = file[name]
                if not np.isfinite(array).all():
                    raise ValueError(f"{name} is not finite")
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, MemoryError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a whole file of saved targets ({error})") from None
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}, and this siamedge reads {FORMAT_VERSION}: upgrade it")
    if model != spec.identity:
        raise ModelError(f"{path} was saved with the model {model}, and this tracker has {spec.identity}")
    return header, dict(sorted(targets.items()))


def _is_ours(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{_MARK}.npy" in archive.namelist()
