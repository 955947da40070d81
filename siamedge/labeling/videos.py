"""Find the videos that a user means, and name them."""

import os
from collections.abc import Iterator
from pathlib import Path

from siamedge.benchmarks.trackers import distinct_names
from siamedge.files import real_path
from siamedge.runtime.video.recording import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files

_NAME_BYTES = 200  # of a file name's 255


def find_videos(places: list[Path], skipped: list[Path]) -> dict[str, Path]:
    """By name. A folder stands for the videos under it, outside `skipped`, or else for its own images."""
    found: dict[Path, Path] = {}
    for place in places:
        if not place.exists():
            raise FileNotFoundError(f"{place} does not exist")
        videos = list(_videos_under(place, set(map(real_path, skipped)))) if place.is_dir() else [place]
        if not videos and not list_files(place, IMAGE_SUFFIXES):
            raise ValueError(f"{place} holds no videos ({', '.join(sorted(VIDEO_SUFFIXES))}) and no images")
        found |= {real_path(video): video for video in videos or [place]}
    stems = [os.fsencode(path.stem.lstrip("._"))[:_NAME_BYTES].decode(errors="ignore") for path in found]
    # Sequences' names may not differ only in case.
    names = distinct_names([stem.casefold() or "video" for stem in stems])
    return dict(zip(names, found.values(), strict=True))


def _videos_under(folder: Path, skipped: set[Path]) -> Iterator[Path]:
    skipped.add(real_path(folder))  # links may form a loop
    yield from list_files(folder, VIDEO_SUFFIXES)
    for child in sorted(folder.iterdir()):
        if child.is_dir() and child.name[0] != "." and real_path(child) not in skipped:
            yield from _videos_under(child, skipped)
