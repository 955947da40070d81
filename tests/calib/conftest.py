import pytest

from siamedge.calib import calibrate
from siamedge.runtime.model import load_model


@pytest.fixture(scope="package")
def bundled_int8(tmp_path_factory):
    return calibrate(load_model(), [], tmp_path_factory.mktemp("int8"))
