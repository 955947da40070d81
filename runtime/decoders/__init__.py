"""The one table of decoders."""

from dataclasses import replace

from ..config import TrackerConfig
from ..errors import ModelError
from ..model import ModelSpec
from .anchorfree import AnchorFreeDecoder
from .base import Decoder
from .siamfc import SiamFCDecoder
from .siamrpn import SiamRPNDecoder

DECODERS: dict[str, type[Decoder]] = {
    "anchorfree": AnchorFreeDecoder,
    "siamfc": SiamFCDecoder,
    "siamrpn": SiamRPNDecoder,
}


def decoder_for(spec: ModelSpec, config: TrackerConfig | None = None) -> Decoder:
    """Build a model's decoder. Its `config` is the family's defaults, then the model's, then those `config` names."""
    if spec.family not in DECODERS:
        raise ModelError(
            f"the model's family is {spec.family!r}, and this siamedge knows {', '.join(DECODERS)}"
        )
    if missing := [name for name in ("context", "aspect_power") if name not in spec.settings]:
        raise ModelError(f"the model does not say how its crops are cut: its settings lack {missing[0]}")
    decoder = DECODERS[spec.family]
    try:
        stored = TrackerConfig(**decoder.defaults | spec.settings)
        stored.check_family(spec.family)
    except ValueError as error:
        raise ModelError(f"in the model's settings, {error}") from None
    merged = replace(stored, **(config.overrides() if config else {}))
    merged.check_family(spec.family)
    return decoder(spec, merged)
