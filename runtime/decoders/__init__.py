"""The one table of decoders."""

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


def decoder_for(spec: ModelSpec) -> Decoder:
    if spec.family not in DECODERS:
        raise ModelError(
            f"the model's family is {spec.family!r}, and this siamedge knows {', '.join(DECODERS)}"
        )
    return DECODERS[spec.family](spec)
