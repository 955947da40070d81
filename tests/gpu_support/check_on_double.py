"""`python -m siamedge.export.engine_check`, on the double, and on only the first frames, since the double is slow."""

from itertools import islice

import tensorrt_rtx

from siamedge.export import engine_check
from siamedge.runtime.video import read_frames
from tests.gpu_support.double import VERSION, gpu_double

engine_check.read_frames = lambda clip: islice(read_frames(clip), 4)
with gpu_double(tensorrt_rtx, VERSION):
    engine_check.main()
