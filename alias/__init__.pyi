from siamedge.runtime import *  # noqa: F403
