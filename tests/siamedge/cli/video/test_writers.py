import os
from contextlib import closing

import av
import numpy as np
import pytest

from siamedge.cli.video.overlay import TrackedFrame
from siamedge.cli.video.writers import VideoOutput
from siamedge.runtime.video import Recording

ORANGE = np.full((45, 63, 3), (20, 120, 230), np.uint8)
TIMES = [0, 0.04, 0.05, 0.5, 0.54]


def write(path):
    with closing(VideoOutput(path, 25, (63, 45))) as video:
        for number, seconds in enumerate(TIMES):
            video.write(TrackedFrame(number, 1.7e9 + seconds, ORANGE, []))
    return path


def test_an_mp4_is_what_browsers_play(tmp_path):
    content = write(tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 64, 46)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
def test_frames_keep_their_color_and_times(tmp_path, caplog, suffix):
    seconds, frames = zip(
        *Recording(write(tmp_path / os.fsdecode(b"caf\xe9" + suffix.encode()))), strict=True
    )
    assert seconds == pytest.approx(np.arange(5) / 25 if suffix == ".avi" else TIMES, abs=1e-3)
    np.testing.assert_allclose(frames[-1][:45, :63], ORANGE, atol=5)
    assert not caplog.text


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "a.mp4").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"a\.mp4 was not written whole: No space left"):
        write(tmp_path / "a.mp4")
