"""ImageNet weights from the Hugging Face Hub: the only thing that siamedge ever downloads."""

from safetensors.torch import load_file
from torch import Tensor

_FILE = "model.safetensors"


def imagenet_weights(repository: str) -> dict[str, Tensor]:
    """Return a Hub repository's state dict. It is fetched once, with no usage report and no token."""
    import huggingface_hub
    from huggingface_hub import constants

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, _FILE), str):
        return load_file(cached)
    # Its environment variable is read on import, which may have happened already.
    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        return load_file(huggingface_hub.hf_hub_download(repository, _FILE, token=False))
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
