from siamedge.runtime.video import *  # noqa: F403
