"""`TrackerConfig`: every tracking setting, with its type, default and allowed range.

To add a setting, add a field. To rename or retire one, also add a row to `OLD_NAMES`.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from typing import Any, Literal, TypeVar, cast, get_args

_T = TypeVar("_T")

# Names in older model folders, checkpoints and recipes, each with today's name, or None if it has no use now.
OLD_NAMES: dict[str, str | None] = {
    "centre_weight": "window_influence",
    "first_share": "first_template_weight",
    "learn_every": "template_interval",
    "learn_rate": "template_lr",
    "size_penalty": "penalty_k",
    "size_rate": "size_lr",
    "grey": "gray",  # a recipe's [augment]
    "rate": "lr",  # a recipe's [schedule]
    **dict.fromkeys(("colour_weight", "doubt_below", "found_above", "found_elsewhere_above", "gone_below")),
    **dict.fromkeys(("learn_above", "lost_below", "margin", "probation", "steadiness", "sure_above")),
    **dict.fromkeys(("sweep_step", "sweep_zoom", "trail_above", "trail_frames", "vote_radius", "wander")),
}

# A network score of 0.8, at which pysot's long-term tracker gives up.
LONG_TERM_THRESHOLDS = {"lost_threshold": 0.654, "found_threshold": 0.654}


def migrate(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return stored settings under today's names, without retired ones. A new name wins over its old one."""
    renamed = {new: stored[old] for old, new in OLD_NAMES.items() if new and old in stored}
    # Zeros meant "never give up". Imported checkpoints, which cut whole pixels, had them without being asked.
    if stored.get("lost_below") == stored.get("gone_below") == 0 and not stored.get("whole_pixels"):
        renamed["lost_threshold"] = 0.0
    if stored.get("whole_pixels") and stored.get("lost_below") == 0.8:  # pysot's long-term network
        renamed |= LONG_TERM_THRESHOLDS
    return renamed | {name: value for name, value in stored.items() if name not in OLD_NAMES}


def _setting(default: _T, low: float = 0, high: float = math.inf, only: tuple[str, ...] = ()) -> _T:
    """A field with an inclusive range, which `only` some model families read. A bare number's range is 0 and up."""
    return field(default=default, metadata={"range": (low, high), "only": only})


@dataclass(frozen=True, kw_only=True)
class TrackerConfig:
    """Tracking settings. A bad value raises ValueError.

    `Tracker(config=TrackerConfig(size_lr=0.5))` overrides only the settings that are named in the call; the others
    keep the values stored in the model. `tracker.config` holds the result. The defaults below apply where a model
    stores nothing. `dataclasses.replace` names every setting, so use it on `tracker.config`.
    """

    # Crops. They must be those that the network was trained on; see `CropSpec`.
    context: float = 0.5
    aspect_power: float = 1.0
    min_side: float = 0.0
    whole_pixels: bool = _setting(False, only=("siamfc", "siamrpn"))  # cut crops as their authors do
    border: Literal["edge", "mean"] = "edge"  # outside the frame: its edge, or the first frame's mean color

    # Choosing a box from the network's maps.
    window_influence: float = _setting(0.27, high=0.999)  # weight of the Hann window against the score
    penalty_k: float = _setting(0.2, only=("anchorfree", "siamrpn"))  # on changes of size and aspect
    size_lr: float = 0.3  # how far the size moves toward a box of score 1
    # The share of the network's error on the first frame that is taken out of every later box.
    fit_share: float = _setting(0.6, only=("anchorfree",))
    # Shrinks boxes, since a loose one takes background into the template and grows looser.
    size_gain: float = _setting(0.98, only=("anchorfree",))
    scales: int = _setting(3, 1, 15, only=("siamfc",))  # an odd number
    scale_step: float = _setting(1.0375, low=1, only=("siamfc",))
    scale_penalty: float = _setting(0.9745, only=("siamfc",))  # factor on the peak of any other scale
    smallest_side: float = _setting(10.0, only=("siamrpn",))  # px of the frame

    # Updating the template.
    template_interval: int = 10  # frames; 0 keeps the first template
    template_lr: float = _setting(0.5, high=1)
    first_template_weight: float = _setting(0.5, high=1)

    # Motion.
    momentum: float = 1.0  # share of a fast target's smoothed velocity by which the search is moved ahead

    # Losing the target and finding it again; see `tracking.states.next_state`.
    lost_threshold: float = _setting(
        0.52, high=1
    )  # `found` ends under this score; at 0, never for a lone target
    found_threshold: float = _setting(0.62, high=1)  # and begins again at this one,
    confirm_frames: int = _setting(3, low=1)  # once the find has been followed for this many frames

    def __new__(cls, **named: Any) -> "TrackerConfig":
        known = [setting.name for setting in fields(cls)]
        for name in named.keys() - known:
            hint = (
                f"it is now {new}"
                if (new := OLD_NAMES.get(name)) in known
                else f"they are {', '.join(known)}"
            )
            raise ValueError(f"`{name}` is not a tracking setting; {hint}")
        config = super().__new__(cls)
        vars(config)["_named"] = sorted(named)  # a value alone cannot tell "not named" from "the default"
        return config

    def __post_init__(self) -> None:
        vars(self).update({one.name: _checked(one, getattr(self, one.name)) for one in fields(self)})
        if self.scales % 2 == 0:
            raise ValueError(f"scales must be an odd number; received {self.scales}")

    @classmethod
    def parse(cls, assignments: Iterable[str]) -> "TrackerConfig":
        """Build a config from strings such as "size_lr=0.5", as `--set` takes them."""
        values: dict[str, Any] = {}
        for assignment in assignments:
            name, equals, text = map(str.strip, assignment.partition("="))
            if not equals:
                raise ValueError(f"expected a setting as name=value; received {assignment!r}")
            values[name] = {"true": True, "false": False}.get(text.lower(), text)
            with suppress(ValueError):
                values[name] = float(text)
        return cls(**values)

    def overrides(self) -> dict[str, Any]:
        """Return the settings that were named when this config was made."""
        return {name: getattr(self, name) for name in vars(self)["_named"]}

    def settings_of(self, family: str) -> dict[str, Any]:
        """Return every setting that a model of this family reads."""
        used = (one for one in fields(self) if family in (one.metadata.get("only") or [family]))
        return {one.name: getattr(self, one.name) for one in used}

    def check_family(self, family: str) -> None:
        """Raise ValueError if a setting was changed that this family would ignore."""
        used = self.settings_of(family)
        for one in fields(self):
            if one.name not in used and getattr(self, one.name) != one.default:
                raise ValueError(f"{one.name} has no effect on a model of the {family} family")


def _checked(setting: Field[Any], value: Any) -> Any:
    """The value as the setting's own type."""
    kind = cast(type, setting.type)
    if choices := (False, True) if kind is bool else get_args(kind):
        if value in choices:
            return choices[choices.index(value)]
        wanted = " or ".join(map(repr, choices))
    else:
        low, high = setting.metadata.get("range", (0, math.inf))
        is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        if is_number and low <= value <= high and (kind is float or value == int(value)):
            return kind(value)
        span = f"{low} or more" if high == math.inf else f"from {low} to {high}"
        wanted = f"a {'finite' if kind is float else 'whole'} number, {span}"
    raise ValueError(f"{setting.name} must be {wanted}; received {value!r}")
