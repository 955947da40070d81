import pytest

from benchmarks.clip import DEMO_CLIP
from calib import calibrate
from calib.crops import record_crops
from calib.footage import find_clips
from calib.running import read_float_graphs
from runtime.backends import open_backend
from runtime.model import load_model


@pytest.fixture(scope="package")
def graphs():
    return read_float_graphs(load_model())


@pytest.fixture(scope="package")
def crops():
    return record_crops(open_backend(load_model()), find_clips([DEMO_CLIP]), 16)


@pytest.fixture(scope="package")
def bundled_int8(tmp_path_factory):
    return calibrate(load_model(), [], tmp_path_factory.mktemp("int8"))
