"""Write model folders. `siamedge.runtime.model` reads them."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from siamedge.outputs import Outputs
from siamedge.runtime.errors import ModelError
from siamedge.runtime.model import (
    BUNDLED_MODEL,
    FORMAT_VERSION,
    MANIFEST,
    Model,
    ModelSpec,
    digest,
    load_model,
)

_USUAL_FILES = ("template.onnx", "search.onnx", "template.engine", "search.engine", "ranges.json")
_WEIGHTS_LICENSE = "LICENSE-WEIGHTS"
_PROGRAMS = Outputs("save_model")  # for callers that are no command


def check_destination(folder: Path, outputs: Outputs | None = None) -> None:
    """Raise, naming the file, unless `outputs` may replace whatever model is in the folder."""
    if folder.exists() and not folder.is_dir():
        raise ModelError(f"{folder} is a file; a model needs a folder")
    names = dict.fromkeys([MANIFEST, *_listed_files(folder), *_USUAL_FILES])
    (outputs or _PROGRAMS).check(*(folder / name for name in names))


def save_model(
    folder: Path, spec: ModelSpec, files: Mapping[str, bytes], outputs: Outputs | None = None
) -> Model:
    """Write `files`, by name, and their manifest into `folder`. On failure the folder is left as it was.

    Files there that are no model's stay. Without `outputs`, only a model that was saved without is replaced.
    """
    check_destination(folder, outputs)
    digests = {name: digest(content) for name, content in files.items()}
    with (outputs or _PROGRAMS).filling(folder, dropped=_listed_files(folder)) as scratch:
        for name, content in files.items():
            (scratch / name).write_bytes(content)
        manifest = {"format": FORMAT_VERSION, **asdict(spec), "files": digests}
        (scratch / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    return Model(folder, spec, digests)


def weights_license(spec: ModelSpec, source: Path | None = None) -> dict[str, bytes]:
    """Return the license file to save with a model: that in its `source` folder, or that of the bundled weights."""
    folders = [source, BUNDLED_MODEL if spec.identity == load_model().spec.identity else None]
    paths = (folder / _WEIGHTS_LICENSE for folder in folders if folder)
    return next(({path.name: path.read_bytes()} for path in paths if path.is_file()), {})


def _listed_files(folder: Path) -> list[str]:
    """Those of the folder's own files that its manifest lists; a manifest may name any path."""
    try:
        listed = load_model(folder).digests
    except ModelError:
        return []
    return sorted(path.name for path in folder.iterdir() if path.name in listed)
