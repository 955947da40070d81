import numpy as np
import pytest

from siamedge.benchmarks.fp16 import HalfRunner
from siamedge.calib.running import open_graph


@pytest.mark.parametrize("branch", ["template", "search"])
def test_values_are_really_rounded_and_stay_close(graphs, crops, branch):
    half, exact = HalfRunner(graphs[branch]), open_graph(graphs[branch])
    for feed in crops[branch][:4]:
        (rounded,), (expected,) = half(feed), exact(feed)
        assert (rounded == rounded.astype(np.float16)).all()
        assert np.abs(rounded - expected.astype(np.float16)).max() > 0  # not only the output was rounded
        assert np.abs(rounded - expected).mean() < 0.01 * expected.std()
    assert 255 <= half.largest < 6000


def test_an_overflow_is_reported(graphs, crops):
    feed = crops["search"][0]
    with pytest.raises(ValueError, match="overflows FP16"):
        HalfRunner(graphs["search"])({**feed, "kernels": np.full_like(feed["kernels"], 6e4)})
