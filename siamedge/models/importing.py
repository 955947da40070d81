"""Reads the checkpoints of STVIR/pysot and huanglianghua/siamfc-pytorch, without running code in them."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from siamedge.runtime.config import LONG_TERM_THRESHOLDS

from .families import build_network
from .network import SiameseNetwork

_Renames = Sequence[tuple[str, str | None]]
_NAMED_KEYS = 4  # of each kind, in an error
# The authors' trackers cut crops at whole pixels, and only the long-term one ever gives a target up.
_AUTHORS_HABITS = {"whole_pixels": True}


class _Ignored:
    """Stands in for the NumPy values in a training snapshot's optimizer, so that none of NumPy's code runs."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


_NUMPY_VALUES = [
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
]


class PublishedNetwork(NamedTuple):
    """One published network, and the settings that its authors track with."""

    title: str
    family: str
    options: dict[str, Any]
    settings: dict[str, Any]
    renames: _Renames  # patterns that turn our keys into theirs, in order; None for a key that they lack
    rgb_stem: str | None = None  # the first convolution's key, if they feed it RGB

    def wanted_keys(self) -> dict[str, tuple[str, torch.Size]]:
        """Map each key of the published checkpoint to our key and its shape."""
        with torch.device("meta"):
            weights = _without_counters(build_network(self.family, self.options).state_dict())
        return {
            theirs: (ours, tensor.shape) for ours, tensor in weights.items() if (theirs := self._rename(ours))
        }

    def _rename(self, key: str) -> str | None:
        for pattern, replacement in self.renames:
            if replacement is not None:
                key = re.sub(pattern, replacement, key)
            elif re.search(pattern, key):
                return None
        return key


def _pysot(
    title: str, options: dict[str, Any], tracking: Sequence[float], renames: _Renames, **rules: float
) -> PublishedNetwork:
    settings = dict(zip(("penalty_k", "window_influence", "size_lr"), tracking, strict=True), **rules)
    branches = [
        ("^scores", "cls"),
        ("^offsets", "loc"),
        ("to_kernels", "conv_kernel"),
        ("to_features", "conv_search"),
    ]
    return PublishedNetwork(f"pysot's {title}", "siamrpn", options, settings, [*branches, *renames])


_ALEXNET = {"backbone": "alexnet", "search_size": 287}
_UNWEIGHTED = (r"\.shares$", None)
_ONE_LEVEL = [_UNWEIGHTED, (r"^(cls|loc)\.branches\.0", r"rpn_head.\1")]
_THREE_LEVELS = [
    (r"^(cls|loc)\.shares", r"rpn_head.\1_weight"),
    *((rf"^(cls|loc)\.branches\.{level}", rf"rpn_head.rpn{level + 2}.\1") for level in range(3)),
    *((rf"^necks\.{level}", f"neck.downsample{level + 2}.downsample") for level in range(3)),
]
_FLAT_ALEXNET = [
    (rf"layers\.conv{number}\.{part}", f"features.{start + part}")
    for number, start in enumerate((0, 4, 8, 11, 14), 1)
    for part in (0, 1)
]

PUBLISHED_NETWORKS = (
    PublishedNetwork(
        "siamfc-pytorch's AlexNetV1", "siamfc", {}, {}, [("^bias$", None)], "backbone.conv1.0.weight"
    ),
    _pysot("siamrpn_alex_dwxcorr", _ALEXNET, (0.16, 0.4, 0.3), [*_ONE_LEVEL, *_FLAT_ALEXNET]),
    _pysot(
        "siamrpn_alex_dwxcorr_16gpu", _ALEXNET, (0.16, 0.4, 0.3), [*_ONE_LEVEL, (r"layers\.conv", "layer")]
    ),
    _pysot(
        "siamrpn_mobilev2_l234_dwxcorr",
        {"backbone": "mobilenetv2"},
        (0.04, 0.4, 0.5),
        [_UNWEIGHTED, *_THREE_LEVELS],
    ),
    _pysot("siamrpn_r50_l234_dwxcorr", {"backbone": "resnet50"}, (0.05, 0.42, 0.38), _THREE_LEVELS),
    _pysot(
        "siamrpn_r50_l234_dwxcorr_otb",
        {"backbone": "resnet50"},
        (0.24, 0.5, 0.25),
        [_UNWEIGHTED, *_THREE_LEVELS],
    ),
    _pysot(
        "siamrpn_r50_l234_dwxcorr_lt",
        {"backbone": "resnet50", "necks": [128, 256, 512]},
        (0.05, 0.28, 0.22),
        _THREE_LEVELS,
        **LONG_TERM_THRESHOLDS,
    ),
)


def import_checkpoint(path: Path) -> SiameseNetwork:
    """Load a pysot or siamfc-pytorch checkpoint, recognized by its keys and shapes, in evaluation mode."""
    weights = _read_weights(path)
    shapes = {(key, tensor.shape) for key, tensor in weights.items()}

    def likeness(keys: Mapping[str, tuple[str, torch.Size]]) -> float:
        wanted = {(key, shape) for key, (_, shape) in keys.items()}
        return len(wanted & shapes) / len(wanted | shapes)

    published, keys = max(
        ((published, published.wanted_keys()) for published in PUBLISHED_NETWORKS),
        key=lambda pair: likeness(pair[1]),
    )
    if not likeness(keys):
        raise ValueError(
            f"{path} is no network of pysot or siamfc-pytorch: its keys are {_some(list(weights))}"
        )
    if misfits := _misfits(weights, keys):
        raise ValueError(f"{path} is most like {published.title}, but has {misfits}")

    state = {ours: weights[theirs] for theirs, (ours, _) in keys.items()}
    if published.rgb_stem:
        state[published.rgb_stem] = state[published.rgb_stem].flip(1)
    network = build_network(published.family, published.options)
    network.load_state_dict(state, strict=False)  # what they lack starts neutral: no bias, equal shares
    network.settings = {**network.settings, **_AUTHORS_HABITS, **published.settings}
    return network.eval()


def _read_weights(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of pickle protocols and TorchScript, ahead of the error itself
        try:
            with torch.serialization.safe_globals([(_Ignored, name) for name in _NUMPY_VALUES]):
                content = torch.load(file, "cpu", weights_only=True)
        except Exception as error:  # a damaged pickle can raise nearly anything
            if call := re.search(r"GLOBAL (\w\S+)", str(error)):
                raise ValueError(f"{path} is refused: loading it would run code ({call[1]})") from None
            raise ValueError(f"{path} is not a whole PyTorch file of plain tensors") from None
    if isinstance(content, Mapping):
        content = content.get("state_dict", content)
    if not isinstance(content, Mapping) or not content:
        raise ValueError(f"{path} holds no named weights")
    if others := [str(key) for key, value in content.items() if not isinstance(value, Tensor)]:
        raise ValueError(f"{path} has no `state_dict`, and keys that are not tensors: {_some(others)}")
    return _without_counters({str(key).removeprefix("module."): value for key, value in content.items()})


def _without_counters(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Batch norms' step counters play no part in inference, and files from before PyTorch 0.4.1 have none."""
    return {key: tensor for key, tensor in weights.items() if not key.endswith(".num_batches_tracked")}


def _misfits(weights: Mapping[str, Tensor], keys: Mapping[str, tuple[str, torch.Size]]) -> str:
    kinds = {
        "missing keys": [key for key in keys if key not in weights],
        "unexpected keys": [key for key in weights if key not in keys],
        "wrong shapes": [
            f"{key} {list(weights[key].shape)} instead of {list(shape)}"
            for key, (_, shape) in keys.items()
            if key in weights and weights[key].shape != shape
        ],
    }
    return "; ".join(f"{kind}: {_some(names)}" for kind, names in kinds.items() if names)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_KEYS
    return ", ".join(names[:_NAMED_KEYS]) + (f" and {more} more" if more > 0 else "")
