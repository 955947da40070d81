"""Checkpoints: safetensors files that say which network they hold. Reading one runs no code."""

import hashlib
import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from siamedge.files import atomic_write
from siamedge.runtime.config import migrate
from siamedge.runtime.model import ModelSpec

from .families import build_network
from .importing import import_checkpoint
from .network import SiameseNetwork

FORMAT_VERSION = 1
BUNDLED_CHECKPOINT = Path(__file__).parent / "default.safetensors"


def serialize(network: SiameseNetwork) -> bytes:
    """Return a checkpoint's bytes. They are hashed for the identity that a `ranges.json` is tied to.

    So settings that have not changed since loading are written as they were stored, old names included.
    """
    stored = network.stored_settings
    about = {
        "format": FORMAT_VERSION,
        "family": network.family,
        "options": network.options,
        "settings": stored if stored and migrate(stored) == network.settings else network.settings,
    }
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    return save(weights, {"siamedge": json.dumps(about, sort_keys=True)})


def save_checkpoint(network: SiameseNetwork, path: Path) -> None:
    with atomic_write(path) as scratch:
        scratch.write_bytes(serialize(network))


def load_checkpoint(path: Path = BUNDLED_CHECKPOINT) -> SiameseNetwork:
    """Load a network in evaluation mode. A suffix other than .safetensors means a published PyTorch checkpoint."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no checkpoint at {path}")
    if path.suffix != ".safetensors":
        return import_checkpoint(path)
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["siamedge"])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
    except (SafetensorError, KeyError) as error:
        raise ValueError(f"{path} is not a whole siamedge checkpoint ({error!r})") from None
    if about["format"] != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {about['format']}, and this siamedge reads {FORMAT_VERSION}: upgrade it"
        )
    network = build_network(about["family"], about["options"])
    network.load_state_dict(weights)
    # As stored, since they go into the model's identity, which its calibration must go on fitting.
    network.options, network.stored_settings = about["options"], about["settings"]
    network.settings = migrate(about["settings"])
    return network.eval()


def describe(network: SiameseNetwork) -> ModelSpec:
    """Return the `ModelSpec` of a network in evaluation mode."""
    crop_spec, device = network.crop_spec, next(network.parameters()).device
    template, image = (
        torch.zeros(1, size, size, 3, dtype=torch.uint8, device=device) for size in crop_spec[:2]
    )
    with torch.no_grad():
        kernels = network.embed(template)
        maps = network.search(image, kernels)
    (_, channels, height, width), (_, outputs, rows, columns) = kernels.shape, maps.shape
    return ModelSpec(
        family=network.family,
        identity=hashlib.sha256(serialize(network)).hexdigest()[:16],
        template_size=crop_spec.template_size,
        search_size=crop_spec.search_size,
        stride=network.stride,
        kernel_shape=(channels, height, width),
        map_shape=(outputs, rows, columns),
        settings={"context": crop_spec.context, "aspect_power": crop_spec.aspect_power, **network.settings},
    )
