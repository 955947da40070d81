"""A recipe: the TOML file that describes one training run."""

import logging
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli
from pydantic import ConfigDict, Field, PositiveFloat, ValidationError
from pydantic.dataclasses import dataclass

from siamedge.datasets.documents import read_text
from siamedge.runtime.config import OLD_NAMES, TrackerConfig, migrate
from siamedge.runtime.video.live import check_local

from .data.pairs import AugmentConfig
from .data.sources import Source

SHIPPED_RECIPES = Path(__file__).parent / "recipes"
# Inputs are hidden, since a path may be a URL with a password.
_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)
# Each is far above any use. Past them, a run would only exhaust the memory.
_NETWORK_LIMITS = {"cascade": 16, "tower": 16, "width": 1024, "embedding": 1024, "search_size": 1024}
_MAX_RECIPE_MB = 1

_log = logging.getLogger(__name__)


@dataclass(frozen=True, config=_STRICT)
class Schedule:
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: PositiveFloat = 4e-3
    backbone_share: Annotated[float, Field(ge=0)] = 0.25  # of `lr`
    final_share: Annotated[float, Field(gt=0, le=1)] = 0.002  # of `lr`, at the end
    decay: Literal["linear", "exponential"] = "linear"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.03  # share of the run
    weight_decay: Annotated[float, Field(ge=0)] = 0.02
    frozen: list[str] = field(default_factory=list)  # glob patterns of parameters that do not learn


@dataclass(frozen=True, config=_STRICT)
class Recipe:
    sources: list[Source] = field(default_factory=list)
    validation: list[str] = field(default_factory=list)  # video sets to track, to choose the best checkpoint
    validation_frames: Annotated[int, Field(gt=0, le=10**6)] = 300  # of each sequence
    family: str = "anchorfree"
    start: str = "imagenet"  # or "random", "bundled" or a checkpoint's path
    distilled: list[str] = field(default_factory=list)  # glob patterns of modules that imitate the start's
    pairs: Annotated[int, Field(gt=0, le=10**10)] = 100_000
    batch: Annotated[int, Field(gt=0, le=4096)] = 32  # pairs in each process
    validations: Annotated[int, Field(gt=0, le=10_000)] = 10
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    network: dict[str, Any] = field(default_factory=dict)  # the family's options
    tracking: dict[str, Any] = field(
        default_factory=dict
    )  # `TrackerConfig` settings to store in the checkpoint
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    schedule: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        for source in self.sources:
            check_local(source.path)
            check_local(source.labels)
        for name in (*self.validation, self.start):
            check_local(name)
        for name, limit in _NETWORK_LIMITS.items():
            if not isinstance(value := self.network.get(name, 0), int | float) or not 0 <= value <= limit:
                raise ValueError(f"`network.{name}` must be a number up to {limit}; received {value!r}")
        TrackerConfig(**self.tracking)


def read_recipe(name: str, **changes: Any) -> Recipe:
    """Read a recipe file, or a shipped recipe by name, with `changes` in place of its top-level keys."""
    return to_recipe(_read_table(name, Path(), ()) | changes, name)


def to_recipe(table: dict[str, Any], origin: str) -> Recipe:
    """Validate a recipe's table, which may use old names. Raises ValueError, in one line that names `origin`."""
    try:
        return Recipe(**_migrated(table))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "unexpected_keyword_argument":
            raise ValueError(f"{origin}: `{key}` is not a setting") from None
        raise ValueError(
            f"{origin}: {f'`{key}`: ' if key else ''}{first['msg'].removeprefix('Value error, ')}"
        ) from None


def _migrated(table: dict[str, Any]) -> dict[str, Any]:
    return {key: migrate(value) if isinstance(value, dict) else value for key, value in table.items()}


def _check_retired(tracking: object, origin: str) -> None:
    """Migration drops these settings, and would drop a wrong value with them."""
    for name, value in tracking.items() if isinstance(tracking, dict) else ():
        if OLD_NAMES.get(name, name) is None:
            if name.endswith(("_below", "_above")) and not (
                isinstance(value, int | float) and 0 <= value <= 1
            ):
                raise ValueError(
                    f"`tracking.{name}` is a score from 0 to 1, and is retired; received {value!r}"
                )
            _log.warning("%s: `tracking.%s` is retired, and has no effect", origin, name)


def _read_table(name: str, folder: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    """A recipe's keys over those of the one that it `extends`. Tables merge, unless empty; lists are replaced."""
    check_local(name)
    path = (folder / name if (folder / name).is_file() else SHIPPED_RECIPES / f"{name}.toml").resolve()
    if not path.is_file():
        shipped = ", ".join(sorted(recipe.stem for recipe in SHIPPED_RECIPES.glob("*.toml")))
        raise FileNotFoundError(f"{name} is neither a recipe file nor one of {shipped}")
    if path in children:
        raise ValueError(f"{name} extends itself")
    try:
        own = tomli.loads(read_text(path, _MAX_RECIPE_MB))
        _check_retired(own.get("tracking"), name)
        own = _migrated(own)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    table = _read_table(str(own.pop("extends")), path.parent, (*children, path)) if "extends" in own else {}
    weights = own.pop("source_weights", {})  # by path, so that one inherited source can change
    for key, value in own.items():
        merges = value and isinstance(value, dict) and isinstance(table.get(key), dict)
        table[key] = table[key] | value if merges else value
    try:
        for source_path, weight in weights.items():
            {source["path"]: source for source in table["sources"]}[source_path]["weight"] = weight
    except (KeyError, TypeError, AttributeError):
        raise ValueError(f"{name}: `source_weights` must be a table whose keys are sources' paths") from None
    return table
