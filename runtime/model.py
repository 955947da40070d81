"""A model is a folder: `model.json`, and the graphs or engines that it lists.

Every family's graphs have the same inputs and outputs, with N targets in a batch:

    template:  image uint8 (N, Z, Z, 3) BGR                   ->  kernels float32 (N, *kernel_shape)
    search:    image uint8 (N, X, X, 3) BGR, kernels float32  ->  maps float32 (N, *map_shape)
"""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .config import OLD_NAMES, TrackerConfig, migrate
from .errors import ModelError

FORMAT_VERSION = 1
MANIFEST = "model.json"
BUNDLED_MODEL = Path(__file__).parent / "default_model"


@dataclass(frozen=True)
class ModelSpec:
    family: str
    identity: str  # names the weights; kept through calibration and engine building
    template_size: int  # px
    search_size: int  # px
    stride: int  # px between the cells of the maps
    kernel_shape: tuple[int, int, int]  # channels, height, width
    map_shape: tuple[int, int, int]  # channels, height, width
    settings: dict[str, Any] = field(default_factory=dict)  # its defaults for `TrackerConfig`
    precision: str = "fp32"
    engine: dict[str, Any] | None = None  # what the engines were built for and with, if there are any


@dataclass(frozen=True)
class Model:
    folder: Path
    spec: ModelSpec
    digests: Mapping[str, str]  # file name to SHA-256

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in (MANIFEST, *self.digests)]

    def with_config(self, config: TrackerConfig) -> "Model":
        """Return this model with the settings that `config` names as its defaults. The folder is not changed."""
        config.check_family(self.spec.family)
        return replace(self, spec=replace(self.spec, settings=self.spec.settings | config.overrides()))

    def has(self, name: str) -> bool:
        return name in self.digests

    def read(self, name: str) -> bytes:
        """The bytes of one of the model's files, provided that they are the ones it was written with."""
        path = self.folder / name
        if not self.has(name) or not path.is_file():
            raise ModelError(f"{self.folder} has no {name}")
        content = path.read_bytes()
        if digest(content) != self.digests[name]:
            remedy = "siamedge build" if name.endswith(".engine") else "siamedge export"
            raise ModelError(
                f"{path} is truncated, altered or from a different export than the rest of its folder; "
                f"make the folder again with `{remedy}`"
            )
        return content


def load_model(folder: str | os.PathLike[str] | None = None) -> Model:
    """Read a model folder's manifest; by default, the bundled model's. Raises ModelError if it is unusable."""
    path = BUNDLED_MODEL if folder is None else Path(folder).expanduser()
    if not (path / MANIFEST).is_file():
        raise ModelError(f"{path} is not a model folder: it has no {MANIFEST}. `siamedge export` makes one")
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        version, digests = manifest.pop("format"), manifest.pop("files")
        if int(version) == FORMAT_VERSION:
            manifest |= {key: int(manifest[key]) for key in ("template_size", "search_size", "stride")}
            manifest |= {key: tuple(map(int, manifest[key])) for key in ("kernel_shape", "map_shape")}
            settings = manifest["settings"]
            # Only today's folders have this one, so an old name beside it was added by hand, to no effect.
            if "confirm_frames" in settings and (stale := sorted(settings.keys() & OLD_NAMES)):
                raise ValueError(f"{stale[0]} is no longer a setting; the changelog has today's names")
            manifest["settings"] = migrate(settings)
            return Model(path, ModelSpec(**manifest), dict(digests))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{path / MANIFEST} is damaged ({type(error).__name__}: {error})") from None
    raise ModelError(f"{path} has format {version}, and this siamedge reads {FORMAT_VERSION}: upgrade it")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "siamedge"


def engine_cache_folder(model: Model) -> Path:
    """Where engines go when no folder is named, and where a tracker looks for them.

    It goes by the graph, since a model and its calibrated copies have one identity.
    """
    return cache_folder() / "engines" / model.digests.get("search.onnx", model.spec.identity)[:16]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
