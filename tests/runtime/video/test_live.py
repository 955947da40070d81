import time

import cv2
import pytest

from siamedge.runtime.video import LiveSource
from siamedge.runtime.video.live import CaptureClock, live_kind, public_name
from tests.video_support.footage import number_of, numbered
from tests.video_support.rtsp import PASSWORD, Camera


@pytest.fixture(autouse=True)
def usual_opencv_log(monkeypatch):
    """An earlier test of a command may have silenced it."""
    monkeypatch.delenv("OPENCV_LOG_LEVEL", raising=False)
    log = getattr(cv2.utils, "logging", cv2)
    before = log.getLogLevel()
    log.setLogLevel(3)
    yield
    log.setLogLevel(before)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def camera():
    with Camera(lambda number: numbered(number % 256)) as camera:
        yield camera


def test_a_consumer_that_pauses_skips_to_the_newest_frame(camera):
    with LiveSource(camera.url) as source:
        source.read(30)
        paused, last = time.time(), camera.sent + 60
        camera.limit = last
        wait_until(lambda: camera.sent == last)
        seen = []
        while last % 256 not in seen:
            time.sleep(0.1)
            captured, frame = source.read(30)
            seen.append(number_of(frame))
        assert len(seen) < 10  # a queue would give all 60
        assert paused < captured < time.time()
        assert source.read(0.05) is None  # and no frame comes twice
        camera.limit = 10**9  # or closing would wait for the stalled read
    assert list(source) == []


@pytest.mark.parametrize("fault", ["closes", "stalls"])
def test_it_reconnects_and_never_shows_the_password(camera, caplog, capfd, fault):
    with LiveSource(camera.url, timeout=3) as source:
        if fault == "closes":
            camera.drop()
        else:
            camera.limit = 0
        wait_until(lambda: "reconnecting" in caplog.text)
        camera.limit, dropped = 10**9, time.time()
        assert source.read(30)[0] > dropped
    assert camera.address in caplog.text
    assert PASSWORD not in caplog.text + "".join(capfd.readouterr())


def test_a_refused_login_names_the_host_alone(camera, capfd):
    with pytest.raises(OSError, match=f"no video from rtsp://{camera.address};"):
        LiveSource(camera.url.replace(PASSWORD, "wrong"))
    printed = "".join(capfd.readouterr())
    assert PASSWORD not in printed and "VIDEOIO" not in printed


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://admin:hunter2@cam.test/a",
        "rtsp://admin:p@hunter2@cam.test:554/a",
        "rtsp://admin:a/hunter2#?@cam.test/a",
        "rtsp://admin:hunter2/stream",
        "rtsp://cam.test/user=admin_password=hunter2_channel=1",
        "http://cam.test/video?user=a&pwd=x@hunter2",
        "rtsp:/admin:hunter2@cam.test",
        "admin:hunter2@cam.test/stream",
        "rtspsrc location=rtsp://cam.test user-pw=hunter2 ! decodebin ! appsink",
        "rtspsrc user-pw=hunter2",
    ],
)
def test_no_way_of_giving_a_password_reaches_the_name(source):
    assert live_kind(source) and "hunter2" not in public_name(source)


def test_sources_are_told_apart():
    kinds = {
        0: "camera",
        "/dev/video2": "camera",
        "v4l2src ! appsink": "pipeline",
        "udp://x.test:5": "stream",
    }
    kinds |= dict.fromkeys(["clip.mp4", "./1", "C:/clips/a@b.mp4", "wow!.mp4"])
    assert {source: live_kind(source) for source in kinds} == kinds


def test_a_pipeline_plays_or_says_that_opencv_lacks_gstreamer():
    pipeline = "videotestsrc is-live=true ! video/x-raw,width=64,height=48"
    if cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        with LiveSource(pipeline) as source:
            assert source.read(30)[1].shape == (48, 64, 3)
        with pytest.raises(ValueError, match="planar YUV"):
            LiveSource(f"{pipeline},format=NV12 ! appsink")
    else:
        with pytest.raises(OSError, match="without GStreamer"):
            LiveSource(pipeline)


def test_capture_times_follow_the_source_through_jitter_and_a_restart():
    clock = CaptureClock()
    arrivals_and_stamps = [
        (10, 5),
        (10.09, 5.04),
        (10.1, 5.08),
        (13, 0),
        (13.03, 0.04),
        (15, 0.08),
        (16, None),
    ]
    times = [clock.place(*pair) for pair in arrivals_and_stamps]
    assert [at - times[0] for at in times] == pytest.approx([0, 0.04, 0.08, 3, 3.03, 5, 6], abs=1e-5)
