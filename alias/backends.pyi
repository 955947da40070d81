from siamedge.runtime.backends import *  # noqa: F403
