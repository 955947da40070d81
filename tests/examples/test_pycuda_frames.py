import runpy
import sys
from itertools import islice
from pathlib import Path
from types import ModuleType, SimpleNamespace

import cv2
import pytest

from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.geometry import iou
from siamedge.runtime.model import engine_cache_folder, load_model
from siamedge.runtime.video import read_frames
from tests.gpu_support.arrays import DeviceArray

pytest_plugins = ["tests.gpu_support.fixtures"]
EXAMPLE = Path(__file__).parents[2] / "examples" / "pycuda_frames.py"


def test_the_example_follows_its_target(any_gpu, stream, make_engines, tmp_path, monkeypatch, capsys):
    if any_gpu is None:
        pytest.importorskip("pycuda")
    else:
        pycuda = ModuleType("pycuda")
        pycuda.gpuarray = SimpleNamespace(to_gpu=lambda pixels: DeviceArray(stream, pixels))
        for name in ("pycuda", "pycuda.autoprimaryctx"):
            monkeypatch.setitem(sys.modules, name, pycuda)
    cached = engine_cache_folder(load_model())
    cached.parent.mkdir(parents=True)
    make_engines(load_model()).folder.rename(cached)
    for index, frame in enumerate(islice(read_frames(DEMO_CLIP), 3)):
        cv2.imwrite(str(tmp_path / f"{index}.bmp"), frame)

    runpy.run_path(str(EXAMPLE))["main"](str(tmp_path / "%d.bmp"), ",".join(map(str, DEMO_BOX)))
    first, second = ([float(text) for text in line.split(",")] for line in capsys.readouterr().out.split())
    assert first[0] == second[0] == 1 and first != second and iou(first[1:], DEMO_BOX) > 0.5
