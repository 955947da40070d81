from itertools import islice

import numpy as np

from siamedge.calib.crops import record_crops
from siamedge.calib.footage import Clip
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.backends import open_backend
from siamedge.runtime.crop import crop
from siamedge.runtime.decoders import decoder_for
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.model import load_model
from siamedge.runtime.video import read_frames


def test_the_sample_is_bounded(crops):
    assert len(crops["search"]) == 16 and 0 < len(crops["template"]) <= 16


def test_a_label_gives_the_template_that_the_tracker_would_cut():
    frames, (x, y, w, h) = list(islice(read_frames(DEMO_CLIP), 3)), DEMO_BOX
    backend = open_backend(load_model())
    crops = record_crops(backend, [Clip(lambda: iter(frames), 3, np.array([DEMO_BOX] * 3))], 32)
    window = decoder_for(backend.spec).crop_spec.template_window(x + w / 2, y + h / 2, w, h)
    expected = crop(describe_frame(frames[0]), window, backend.spec.template_size)
    assert any(np.array_equal(feed["image"][0], expected) for feed in crops["template"])
