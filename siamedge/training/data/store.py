"""A source decoded once into a memory-mapped file, since decoding a JPEG costs more than making a pair."""

import hashlib
import io
import json
import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from tqdm import tqdm

from siamedge import datasets
from siamedge.datasets.walk import files_under
from siamedge.files import atomic_folder, code_digest, file_state
from siamedge.runtime import frames, video
from siamedge.runtime.crop import stretch
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.model import cache_folder

from ..disk import naming_full_disk
from . import formats, silhouette, sources
from .formats import READERS
from .formats.tracks import sequences_of
from .sources import Label, Picture, Skips, Source

CUTOUT_SIDE = 64  # px: the square root of a stored cut-out's area
_LAYOUT_VERSION = 1
_MIN_SIDE = 5  # px
_CLIP_TARGET_SIDE = 96  # px: video frames are shrunk until the target is no larger
_CLIP_REACH = 3.5  # target sizes kept on each side of a video frame's target

_IMAGE = np.dtype([("offset", "i8"), ("shape", "i4", 3)])
OBJECT = np.dtype(
    [
        ("image", _IMAGE),
        ("box", "f4", 4),
        ("cutout", _IMAGE),  # premultiplied BGRA; its shape is zero where there is no mask
        ("looks", "f4", 16),  # the cut-out's shape and colors: near for look-alikes
        ("track", "i4"),  # the same for every frame of one video's target
    ]
)

_log = logging.getLogger(__name__)


class Store:
    def __init__(self, source: Source) -> None:
        if source.format not in READERS:
            raise ValueError(f"format must be one of {', '.join(READERS)}; received {source.format!r}")
        if not Path(source.path).is_dir():
            raise ValueError(f"the {source.format} source {source.path} is not a folder")
        self.folder = cache_folder() / "pictures" / _fingerprint(source)
        if not self.folder.exists():
            with naming_full_disk(self.folder.parent):
                _build(source, self.folder)
        self.objects: np.ndarray = np.load(self.folder / "objects.npy")
        self.skips: Skips = Counter(json.loads((self.folder / "skips.json").read_bytes()))
        self._pixels: np.ndarray | None = None
        _log.info("%s: took %d objects; left out %s", source.path, len(self.objects), _listed(self.skips))

    def __getstate__(self) -> dict:
        return {**self.__dict__, "_pixels": None}  # worker processes map the file for themselves

    def pixels(self, image: np.void) -> np.ndarray:
        if self._pixels is None:
            self._pixels = np.asarray(np.memmap(self.folder / "pixels.bin", np.uint8, "r"))
        offset, (height, width, channels) = int(image["offset"]), image["shape"].tolist()
        return self._pixels[offset : offset + height * width * channels].reshape(height, width, channels)


def _listed(skips: Skips) -> str:
    return ", ".join(f"{count} {what}" for what, count in (+skips).items()) or "nothing"


def _fingerprint(source: Source) -> str:
    """Changes when a setting, any file, or the code that decodes them does."""
    readers = [Path(module.__file__ or "") for module in (sources, silhouette, frames)]
    code = code_digest(
        Path(__file__),
        *(Path(package.__file__ or "").parent for package in (datasets, formats, video)),
        *readers,
    )
    digest = hashlib.sha256(
        repr((_LAYOUT_VERSION, code, cv2.__version__, replace(source, weight=1, max_gap=0))).encode()
    )
    roots = [Path(name).resolve() for name in (source.path, source.labels) if name]
    if source.format in ("video", "mot"):  # its frames may lie outside the folder, and other files inside it
        sequences = sequences_of(source, Counter())
        for sequence in sequences:
            digest.update(sequence.boxes.tobytes())
        paths: Iterable[Path] = (path for one in sequences for path in (one.truth_file, *one.footage_files))
    else:
        paths = (path for root in roots for path in (files_under(root) if root.is_dir() else [root]))
    for path in filter(Path.is_file, paths):
        digest.update(repr((path, file_state(path))).encode())
    return digest.hexdigest()[:16]


def _build(source: Source, folder: Path) -> None:
    skips: Skips = Counter()
    rows, count = bytearray(), 0  # packed, since tuples would take several times the memory
    tracks: dict[str, int] = {}
    with atomic_folder(folder) as scratch, (scratch / "pixels.bin").open("wb") as file:
        pictures = READERS[source.format](source, skips)
        for picture in tqdm(pictures, f"Decoding {Path(source.path).name}", unit=" images", disable=None):
            for row in _store_picture(file, picture, source.max_side, skips):
                track = tracks.setdefault(picture.clip, count) if picture.clip else count
                count += track == count
                rows += np.array((*row, track), OBJECT).tobytes()
        if not rows:
            raise ValueError(f"{source.path} has no usable {source.format} labels; left out {_listed(skips)}")
        objects, packed = np.frombuffer(rows, OBJECT), io.BytesIO()
        # A video's objects come interleaved, and the pool needs each track's rows together.
        np.save(packed, objects[np.argsort(objects["track"], kind="stable")])
        (scratch / "objects.npy").write_bytes(packed.getbuffer())  # NumPy's own error hides a full disk
        (scratch / "skips.json").write_text(json.dumps(+skips), encoding="utf-8")


def _store_picture(file: BinaryIO, picture: Picture, max_side: int, skips: Skips) -> Iterator[tuple]:
    """Append the picture and its cut-outs. Yields a row of `OBJECT`, less its track, for each usable label."""
    try:
        pixels = _eight_bit(picture.pixels)
    except ValueError:
        skips["images of a size or depth that cannot be tracked"] += 1
        return
    image = None
    for given in picture.labels:
        if not (label := _clipped(given, pixels.shape)):
            skips["empty or broken boxes"] += 1
            continue
        if image is None:
            kept, origin, scale = _shrink(pixels, label if picture.clip else None, max_side)
            image = _append(file, kept)
        box = np.subtract(label.box, (*origin, 0, 0)) * np.tile(scale, 2)
        cutout = None if label.mask is None else _cut_out(pixels, label.mask)
        if cutout is None:
            yield image, box, (0, (0, 0, 0)), 0
        else:
            yield image, box, _append(file, cutout), looks(cutout)


def _clipped(label: Label, shape: tuple[int, ...]) -> Label | None:
    x, y, w, h = label.box
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + w, shape[1]), min(y + h, shape[0])
    if not np.isfinite(label.box).all() or min(right - left, bottom - top) < _MIN_SIDE:
        return None
    return Label((left, top, right - left, bottom - top), label.mask)


def _eight_bit(pixels: np.ndarray) -> np.ndarray:
    """BGR, or one channel for gray pictures. Thermal counts get the levels that the tracker would give them."""
    if levels := describe_frame(pixels).levels:
        pixels = stretch(pixels, levels)
    return pixels


def _shrink(
    pixels: np.ndarray, target: Label | None, max_side: int
) -> tuple[np.ndarray, tuple[int, int], tuple[float, float]]:
    """What is worth storing of a picture, where that starts, and by how much it was scaled."""
    left = top = 0
    scale = max_side / max(pixels.shape[:2])
    if target:
        x, y, w, h = target.box
        side = math.sqrt(w * h)
        reach_x, reach_y, scale = (
            _CLIP_REACH * max(w, side),
            _CLIP_REACH * max(h, side),
            _CLIP_TARGET_SIDE / side,
        )
        left, top = int(max(0, x + w / 2 - reach_x)), int(max(0, y + h / 2 - reach_y))
        pixels = pixels[top : int(y + h / 2 + reach_y), left : int(x + w / 2 + reach_x)]
    height, width = pixels.shape[:2]
    if scale < 1:
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return pixels, (left, top), (pixels.shape[1] / width, pixels.shape[0] / height)


def _cut_out(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    x, y, w, h = cv2.boundingRect(mask)
    mask = mask[y : y + h, x : x + w]
    if min(w, h) < 12 or max(w, h) > 8 * min(w, h) or mask.mean() < 0.15:
        return None
    color = pixels[y : y + h, x : x + w]
    layers = cv2.cvtColor(color, cv2.COLOR_GRAY2BGRA if color.ndim == 2 else cv2.COLOR_BGR2BGRA)
    scale = CUTOUT_SIDE / math.sqrt(w * h)
    size = (round(w * scale), round(h * scale))
    return cv2.resize(layers * mask[..., None], size, interpolation=cv2.INTER_AREA)


def looks(cutout: np.ndarray) -> np.ndarray:
    """Return an appearance descriptor: aspect, a 3x3 silhouette, and the colors of the upper and lower halves."""
    height, width = cutout.shape[:2]
    silhouette = cv2.resize(cutout[..., 3], (3, 3), interpolation=cv2.INTER_AREA).ravel() / 255
    halves = cv2.resize(cutout, (1, 2), interpolation=cv2.INTER_AREA)[:, 0].astype(float)
    colors = (halves[:, :3] / (halves[:, 3:] + 1)).ravel()
    return np.concatenate([[0.8 * math.log(width / height)], 0.6 * silhouette, colors])


def _append(file: BinaryIO, pixels: np.ndarray) -> tuple[int, tuple[int, ...]]:
    offset = file.tell()
    file.write(pixels.tobytes())
    return offset, np.atleast_3d(pixels).shape
