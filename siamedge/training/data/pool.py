"""All of a recipe's sources, drawn from by weight."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from siamedge.runtime.geometry import Box, iou

from .sources import Skips, Source
from .store import Store

_LOOKALIKE_CANDIDATES = 256
_NEIGHBORS = 8  # rows on each side
_MIN_SCENE_SIDE = 64  # px
_LARGE_SHARE = 0.3  # of a still's area: past this, the padding around the picture gives the answer away


class Subject(NamedTuple):
    """One labeled object in one picture."""

    store: Store
    row: int

    @property
    def picture(self) -> np.ndarray:
        return self.store.pixels(self.store.objects["image"][self.row])

    @property
    def box(self) -> Box:
        x, y, w, h = self.store.objects["box"][self.row].tolist()
        return x, y, w, h

    @property
    def cutout(self) -> np.ndarray | None:
        cutout = self.store.pixels(self.store.objects["cutout"][self.row])
        return cutout if cutout.size else None

    @property
    def neighbors(self) -> list["Subject"]:
        """Other objects of the same picture, which are often of the same class."""
        rows = np.arange(max(self.row - _NEIGHBORS, 0), min(self.row + _NEIGHBORS, len(self.store.objects)))
        objects, own = self.store.objects[rows], self.store.objects[self.row]
        shared = objects["image"]["offset"] == own["image"]["offset"]
        return [Subject(self.store, row) for row in rows[shared & (iou(objects["box"], own["box"]) < 0.2)]]

    @property
    def fills_picture(self) -> bool:
        height, width = self.picture.shape[:2]
        return self.box[2] * self.box[3] > _LARGE_SHARE * width * height


class ObjectPool:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._stores = [Store(source) for source in sources]
        self._weights = [source.weight for source in sources]
        self._max_gaps = [source.max_gap for source in sources]
        # Each track's rows are consecutive: these are their bounds.
        self._bounds = [
            np.flatnonzero(np.diff(store.objects["track"], prepend=-1, append=-1)) for store in self._stores
        ]
        cutouts = np.concatenate(
            [
                np.column_stack([np.full(len(rows), index), rows])
                for index, store in enumerate(self._stores)
                for rows in [np.flatnonzero(store.objects["cutout"]["shape"][:, 0])]
            ]
        )
        self._cutouts = cutouts[np.random.default_rng(0).permutation(len(cutouts))]  # (store, row)
        self._looks = np.array([self._stores[index].objects["looks"][row] for index, row in self._cutouts])

    @property
    def skips(self) -> Skips:
        return sum((store.skips for store in self._stores), Counter())

    @property
    def files(self) -> list[Path]:
        """The decoded files, which are all that training sees of the sources."""
        return [path for store in self._stores for path in sorted(store.folder.iterdir())]

    def __len__(self) -> int:
        return sum(len(store.objects) for store in self._stores)

    def draw(self, random: Random, max_gap: int = 0) -> tuple[Subject, Subject]:
        """Sample two views of one object, up to `max_gap` stored frames apart. A still gives one view twice."""
        index = random.choices(range(len(self._stores)), self._weights)[0]
        store, bounds = self._stores[index], self._bounds[index]
        max_gap = min(max_gap, self._max_gaps[index])
        for _ in range(4):
            track = random.randrange(len(bounds) - 1)
            start, stop = int(bounds[track]), int(bounds[track + 1])
            first = Subject(store, random.randrange(start, stop))
            if stop - start > 1 or first.cutout is not None or not first.fills_picture:
                break
        nearby = range(max(start, first.row - max_gap), min(stop, first.row + max_gap + 1))
        return first, Subject(store, random.choice(nearby))

    def draw_scene(self, random: Random) -> np.ndarray:
        """A picture to use as a background. Crops that show only one object are avoided."""
        for _ in range(4):
            picture = self.draw(random)[0].picture
            if min(picture.shape[:2]) >= _MIN_SCENE_SIDE:
                break
        return picture

    def other_cutout(self, random: Random, target: Subject, alike: bool) -> np.ndarray | None:
        """Another object than the target: any, or the most alike of a random few. None if there is none."""
        count = min(_LOOKALIKE_CANDIDATES if alike else 4, len(self._cutouts))
        if not count:
            return None
        start = random.randint(0, len(self._cutouts) - count)
        objects = target.store.objects
        differences = self._looks[start : start + count] - objects["looks"][target.row]
        for rank in np.einsum("ij,ij->i", differences, differences).argsort()[:4] if alike else range(count):
            index, row = self._cutouts[start + rank]
            store = self._stores[index]
            if store is not target.store or objects["track"][row] != objects["track"][target.row]:
                return Subject(store, row).cutout
        return None
