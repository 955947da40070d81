"""Which files of a folder are its frames, in what order, and when each was taken."""

import logging
import os
import re
from collections import Counter
from decimal import Decimal
from itertools import islice, pairwise
from pathlib import Path

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv", ".flv"),
    *(".mts", ".m2ts", ".mxf", ".3gp", ".ogv", ".h264", ".h265", ".hevc", ".mjpeg", ".y4m"),
}
MAX_FILES = 1_000_000  # in one folder: nine hours at 30 FPS

_UNREAD_SUFFIXES = {".avif", ".dng", ".exr", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jxl", ".raw"}
_INTEGER = re.compile(r"([0-9]+)")
# A lone point is a decimal one. Several, as in 2024.1.15, separate whole numbers.
_NUMBER = re.compile(r"((?<![0-9]\.)[0-9]+\.[0-9]+(?!\.?[0-9])|[0-9]+)")
# In seconds, milliseconds, microseconds or nanoseconds, from 2001 to 2065.
_UNIX_TIME = re.compile(r"[^0-9]*([12][0-9]{9})(?:\.([0-9]+)|((?:[0-9]{3}){0,3}))[^0-9]*")

_log = logging.getLogger(__name__)


def natural_order(path: Path) -> list[str | Decimal]:
    """A sort key that puts 2.jpg before 10.jpg."""
    return _split(path.as_posix(), _INTEGER)


def list_files(folder: Path, suffixes: set[str]) -> list[Path]:
    """The folder's files of these types, without hidden ones: 2 before 10, and 0.033 before 0.1."""
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, MAX_FILES + 1)]
    if len(names) > MAX_FILES:
        raise ValueError(f"{folder} holds more than {MAX_FILES:,} files; split it")
    paths = [path for name in names if name[0] != "." and (path := folder / name).suffix.lower() in suffixes]
    number = _NUMBER if _has_decimals(paths) else _INTEGER
    return sorted(paths, key=lambda path: (_split(path.stem, number), path.name))


def list_frames(folder: Path) -> list[Path]:
    """The images of one clip, in order. Raises ValueError if a second series, such as masks, is among them."""
    pictures = list_files(folder, IMAGE_SUFFIXES | _UNREAD_SUFFIXES)
    paths = [path for path in pictures if path.suffix.lower() in IMAGE_SUFFIXES]
    _check_one_series(paths)
    if unread := [path for path in pictures if path.suffix.lower() in _UNREAD_SUFFIXES]:
        _log.warning(
            "%s: left out %d image(s) of a type that is not read, such as %s",
            *(folder, len(unread), unread[0].name),
        )
    _report_names(paths)
    return paths


def times_in_names(paths: list[Path]) -> list[float] | None:
    """Seconds from the first image, if all are named by Unix times."""
    stamps = []
    for path in paths:
        if not (match := _UNIX_TIME.fullmatch(path.stem)):
            return None
        stamps.append(Decimal(f"{match[1]}.{match[2] or match[3]}"))
    # Whole steps of one in the last digit are a counter that happens to be long.
    is_counter = all("." not in path.stem for path in paths) and set(_steps(paths)) <= {1}
    if len(stamps) < 2 or is_counter or any(later <= earlier for earlier, later in pairwise(stamps)):
        return None
    return [float(stamp - stamps[0]) for stamp in stamps]


def _split(name: str, number: re.Pattern[str]) -> list[str | Decimal]:
    return [Decimal(part) if index % 2 else part for index, part in enumerate(number.split(name.casefold()))]


def _has_decimals(paths: list[Path]) -> bool:
    """False for 1.9, 1.10, 1.11: a decimal that is not padded to one width never ends in a zero."""
    fractions = {number.partition(".")[2] for path in paths for number in _NUMBER.findall(path.stem)}
    long = [fraction for fraction in fractions if len(fraction) > 1]
    return any(fraction[0] == "0" for fraction in long) or not any(fraction[-1] == "0" for fraction in long)


def _pattern(path: Path) -> str:
    return _NUMBER.sub("N", path.stem.casefold())


def _steps(paths: list[Path]) -> list[int]:
    numbers = [int(found[-1]) for path in paths if (found := _INTEGER.findall(path.stem))]
    return [later - earlier for earlier, later in pairwise(numbers)]


def _check_one_series(paths: list[Path]) -> None:
    first_with: dict[tuple[str, ...], Path] = {}
    repeats = []
    for path in paths:
        twin = first_with.setdefault(tuple(_INTEGER.findall(path.stem)) or (path.stem,), path)
        if twin is not path:
            repeats.append((twin, path))
    # Among unrelated photographs, a few share a number by chance.
    twins = repeats if 4 * len(repeats) >= len(paths) else [(a, b) for a, b in repeats if a.stem == b.stem]
    if twins:
        one, other = twins[0]
        raise ValueError(
            f"{one.parent} holds two images for one frame, such as {one.name} and {other.name}; "
            "move masks, copies or another camera's images to a folder of their own"
        )


def _report_names(paths: list[Path]) -> None:
    patterns = Counter(map(_pattern, paths))
    if len(patterns) > 1:
        usual, count = patterns.most_common(1)[0]
        odd = next(path for path in paths if _pattern(path) != usual)
        _log.warning(
            "%s: took %d image(s) named unlike the rest as frames too, such as %s",
            *(odd.parent, len(paths) - count, odd.name),
        )
    elif (steps := _steps(paths)) and 2 * steps.count(1) > len(steps) and min(steps) > 0 and max(steps) > 1:
        before = paths[next(index for index, step in enumerate(steps) if step > 1)]
        _log.warning(
            "%s: %d number(s) are missing, the first after %s",
            *(before.parent, sum(steps) - len(steps), before.name),
        )
