"""The one table of networks."""

from typing import Any

from .anchorfree.network import AnchorFreeNetwork
from .network import SiameseNetwork
from .siamfc.network import SiamFCNetwork
from .siamrpn.network import SiamRPNNetwork

NETWORKS: dict[str, type[SiameseNetwork]] = {
    network.family: network for network in (AnchorFreeNetwork, SiamFCNetwork, SiamRPNNetwork)
}


def build_network(family: str, options: dict[str, Any]) -> SiameseNetwork:
    if family not in NETWORKS:
        raise ValueError(f"family must be one of {', '.join(NETWORKS)}; received {family!r}")
    try:
        return NETWORKS[family](**options)
    except TypeError as error:
        raise ValueError(f"the {family} network does not take {options}: {error}") from None
