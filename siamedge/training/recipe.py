"""A recipe: the TOML file that describes one training run."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar, get_origin

import tomli

from siamedge.runtime.video.live import check_local

from .data.pairs import PairOptions
from .data.sources import Source

SHIPPED_RECIPES = Path(__file__).parent / "recipes"
_Table = TypeVar("_Table")


@dataclass(frozen=True)
class Schedule:
    optimizer: str = "adamw"  # or "sgd"
    rate: float = 4e-3
    backbone_share: float = 0.25  # of the rate
    final_share: float = 0.002  # of the rate, at the end
    decay: str = "linear"  # or "exponential"
    warmup: float = 0.03  # share of the run
    weight_decay: float = 0.02
    frozen: list[str] = field(default_factory=list)  # glob patterns of parameters that do not learn

    def __post_init__(self) -> None:
        if self.optimizer not in ("adamw", "sgd") or self.decay not in ("linear", "exponential"):
            raise ValueError('`optimizer` must be "adamw" or "sgd", and `decay` "linear" or "exponential"')
        if not (self.rate > 0 and 0 <= self.warmup < 1 and 0 < self.final_share <= 1):
            raise ValueError(
                "`rate` must be above 0, `warmup` from 0 to under 1, and `final_share` above 0 up to 1"
            )


@dataclass(frozen=True)
class Recipe:
    sources: list[Source] = field(default_factory=list)
    validation: list[str] = field(default_factory=list)  # video sets to track, to choose the best checkpoint
    validation_frames: int = 300  # of each sequence
    family: str = "anchorfree"
    start: str = "imagenet"  # or "random", "bundled" or a checkpoint's path
    distilled: list[str] = field(default_factory=list)  # glob patterns of modules that imitate the start's
    pairs: int = 100_000
    batch: int = 32  # pairs in each process
    validations: int = 10
    seed: int = 0
    network: dict[str, Any] = field(default_factory=dict)  # the family's options
    tracking: dict[str, Any] = field(default_factory=dict)  # settings stored in the checkpoint
    augment: PairOptions = field(default_factory=PairOptions)
    schedule: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        for name in ("pairs", "batch", "validations", "validation_frames"):
            if getattr(self, name) < 1:
                raise ValueError(f"`{name}` must be 1 or more; received {getattr(self, name)}")
        for source in self.sources:
            check_local(source.path)
            check_local(source.labels)
        for name in (*self.validation, self.start):
            check_local(name)
        if any(source.weight <= 0 for source in self.sources):
            raise ValueError("a source's `weight` must be above 0")


def read_recipe(name: str) -> Recipe:
    """A recipe file, or a shipped recipe by name."""
    check_local(name)
    path = Path(name) if Path(name).is_file() else SHIPPED_RECIPES / f"{name}.toml"
    if not path.is_file():
        shipped = ", ".join(sorted(recipe.stem for recipe in SHIPPED_RECIPES.glob("*.toml")))
        raise FileNotFoundError(f"{name} is neither a recipe file nor one of {shipped}")
    try:
        table = tomli.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(table.get("sources"), list):
            table["sources"] = [_checked(Source, source) for source in table["sources"]]
        for key, kind in (("augment", PairOptions), ("schedule", Schedule)):
            table[key] = _checked(kind, table.get(key, {}))
        return _checked(Recipe, table)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None


def _checked(kind: type[_Table], table: Any) -> _Table:
    types: dict[str, Any] = {f.name: get_origin(f.type) or f.type for f in fields(kind)}  # type: ignore[arg-type]
    texts = {f.name for f in fields(kind) if f.type == list[str]}  # type: ignore[arg-type]
    if not isinstance(table, dict):
        raise ValueError(f"expected a table of {', '.join(types)}; received {table!r}")
    for key, value in table.items():
        if key not in types:
            raise ValueError(f"`{key}` is not a setting; here they are {', '.join(types)}")
        if key in texts and isinstance(value, list) and not all(isinstance(item, str) for item in value):
            raise ValueError(f"`{key}` must be a list of strings; received {value!r}")
        if not isinstance(value, (int, float) if types[key] is float else types[key]):
            raise ValueError(f"`{key}` must be of type {types[key].__name__}; received {value!r}")
    return kind(**table)
