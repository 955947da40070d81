from siamedge.runtime.geometry import *  # noqa: F403
