"""Track frames that live in PyCUDA arrays: python examples/pycuda_frames.py VIDEO X,Y,W,H

Needs a GPU, engines (`siamedge build`) and PyCUDA. Not yet run on a GPU.
The upload stands in for whatever puts your frames on the GPU: a decoder, a camera or your own kernels.
"""

import sys

import cv2
import pycuda.autoprimaryctx  # noqa: F401  (pycuda.autoinit works too, at the cost of a wait and a copy)
from pycuda import gpuarray

from siamedge import Tracker


def main(video: str, first_box: str) -> None:
    capture = cv2.VideoCapture(video)
    ok, frame = capture.read()
    if not ok:
        sys.exit(f"cannot read {video}")
    on_gpu = gpuarray.to_gpu(frame)
    with Tracker(backend="tensorrt") as tracker:
        tracker.init(on_gpu, [float(number) for number in first_box.split(",")])
        while capture.read(frame)[0]:
            on_gpu.set(frame)
            found, box = tracker.update(on_gpu)
            print(int(found), *(f"{number:.1f}" for number in box), sep=",")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
