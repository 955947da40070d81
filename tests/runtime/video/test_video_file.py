import os
import select
import socket

import av
import cv2
import numpy as np
import pytest

from siamedge.datasets.demo import DEMO_CLIP
from siamedge.runtime.video import Recording, read_frames
from siamedge.runtime.video.pictures import Converter
from siamedge.runtime.video.video_file import VideoFile
from tests.video_support.encoding import encode, zero_frames
from tests.video_support.footage import number_of, numbered

FRAMES = [numbered(number) for number in range(30)]
COUNTS = np.random.default_rng(0).integers(7000, 8020, (32, 48), np.uint16)


@pytest.fixture(params=[1, 4])
def decoder_threads(request, monkeypatch):
    """FFmpeg would take their number from the machine."""
    main_stream = VideoFile.main_stream

    def with_threads(self, container):
        stream = main_stream(self, container)
        stream.codec_context.thread_count = request.param
        return stream

    monkeypatch.setattr(VideoFile, "main_stream", with_threads)


@pytest.mark.parametrize("bad", [[0], [10], [10, 11, 20], [27], [29]])
@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [("a.mp4", "libx264", "yuv420p"), ("a.mov", "mpeg4", "yuv420p"), ("a.avi", "mjpeg", "yuvj420p")],
)
def test_damage_costs_only_the_damaged_frames(tmp_path, caplog, decoder_threads, name, codec, pixels, bad):
    path = zero_frames(encode(tmp_path / name, FRAMES, codec, pixels, options={"g": "1"}), bad)
    recording, sound = Recording(path), [number for number in range(30) if number not in bad]
    numbers, seconds, frames = zip(*recording.numbered(), strict=True)
    assert list(numbers) == list(map(number_of, frames)) == sound
    assert seconds == pytest.approx(np.divide(sound, 25))
    assert recording.damaged == len(bad)
    assert f"{len(bad)} could not be decoded, the first being frame {bad[0]}" in caplog.text
    aligned = list(map(number_of, read_frames(path)))
    assert len(aligned) == 30 and [aligned[number] for number in sound] == sound


@pytest.mark.parametrize("bad", [5, 6, 10, 27])
def test_damage_among_reordered_frames_shifts_no_later_one(tmp_path, decoder_threads, bad):
    options = {"x264-params": "keyint=10:scenecut=0:bframes=2:b-adapt=0"}
    recording = Recording(zero_frames(encode(tmp_path / "a.mp4", FRAMES, options=options), [bad]))
    read = list(recording.numbered())
    assert bad not in [one.number for one in read] and len(read) + recording.damaged == 30
    assert [one.seconds for one in read] == pytest.approx([one.number / 25 for one in read])
    other_groups = [number_of(one.frame) for one in read if one.number // 10 != bad // 10]
    assert other_groups == [number for number in range(30) if number // 10 != bad // 10]


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options"),
    [
        *((f"a.{kind}", "libx264", "yuv420p", {}) for kind in ("mp4", "mkv", "ts", "avi", "flv", "h264")),
        ("interlaced.ts", "libx264", "yuv420p", {"flags": "+ildct+ilme"}),
        ("a.mpg", "mpeg2video", "yuv420p", {"bf": "2"}),
        ("a.avi", "mpeg4", "yuv420p", {"bf": "2"}),
        ("a.webm", "libvpx", "yuv420p", {}),
        ("a.wmv", "wmv2", "yuv420p", {}),
        (os.fsdecode(b"caf\xe9 %d.mp4"), "libx264", "yuv444p", {}),
    ],
)
def test_a_whole_file_gives_every_frame_and_no_warning(
    tmp_path, caplog, decoder_threads, name, codec, pixels, options
):
    path = encode(tmp_path / name, FRAMES, codec, pixels, options=options)
    seconds, frames = zip(*Recording(path), strict=True)
    assert list(map(number_of, frames)) == list(range(30))
    assert seconds == pytest.approx(np.arange(30) / 25) and not caplog.text


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [("a.avi", "mjpeg", "yuvj420p"), ("a.mkv", "mjpeg", "yuvj420p"), ("a.ts", "mpeg2video", "yuv420p")],
)
def test_damage_to_the_container_shifts_no_later_frame(tmp_path, name, codec, pixels):
    path = encode(tmp_path / name, list(map(numbered, range(40))), codec, pixels, options={"g": "1"})
    content = bytearray(path.read_bytes())
    start, length = len(content) // 2, len(content) // 15
    content[start : start + length] = bytes(length)
    path.write_bytes(content)
    read = list((recording := Recording(path)).numbered())
    assert recording.damaged == 40 - len(read) > 0
    assert [(one.number, number_of(one.frame)) for one in read[-5:]] == [(n, n) for n in range(35, 40)]
    assert read[-1].seconds == pytest.approx(39 / 25)


def test_pixels_are_those_of_opencv():
    capture = cv2.VideoCapture(str(DEMO_CLIP))
    assert cv2.absdiff(next(read_frames(DEMO_CLIP)), capture.read()[1]).mean() < 0.5


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = encode(tmp_path / "a.mkv", FRAMES, prepare=lambda file, _: file.metadata.update(title="cafe"))
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert len(list(Recording(path))) == 30


def test_a_variable_frame_rate_keeps_its_times(tmp_path):
    times = [0, 10, 50, 300, 310, 900]
    seconds = [at for at, _ in Recording(encode(tmp_path / "a.mkv", FRAMES[:6], times=times))]
    assert seconds == pytest.approx(np.divide(times, 1000))


def test_a_gap_in_a_steady_rate_is_pointed_out(tmp_path, caplog):
    times = [40 * number for number in range(35) if not 10 <= number < 15]
    assert len(list(Recording(encode(tmp_path / "a.mkv", FRAMES, times=times)))) == 30
    assert "1 gap(s) in its times, from 0.36 s" in caplog.text


def test_longer_sound_is_no_damage_but_a_cut_is(tmp_path, caplog):
    def add_sound(container, _):
        stream = container.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(stream.encode(silence))

    assert len(list(Recording(encode(tmp_path / "a.mkv", FRAMES, prepare=add_sound)))) == 30
    assert not caplog.text
    path = encode(tmp_path / "b.mkv", FRAMES, "mjpeg", "yuvj420p")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 5 < len(list(Recording(path))) < 20 and "of the 1.20 s it claims" in caplog.text


def test_joined_recordings_keep_their_sizes_and_time_goes_on(tmp_path, caplog):
    parts = [FRAMES[:10], [cv2.resize(frame, (64, 32)) for frame in FRAMES[:10]]]
    (path := tmp_path / "a.ts").write_bytes(b"".join(encode(path, part).read_bytes() for part in parts))
    seconds, frames = zip(*Recording(path), strict=True)
    assert [frame.shape[:2] for frame in frames] == [(64, 128)] * 10 + [(32, 64)] * 10
    assert seconds == pytest.approx(np.arange(20) / 25) and "clock goes back 1 time" in caplog.text


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_odd_sized_frames_are_turned_as_a_player_shows_them(tmp_path, turns, mirrored):
    def turn(_, stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    stored = np.random.default_rng(0).integers(0, 256, (17, 31, 3), np.uint8)
    [frame] = read_frames(encode(tmp_path / "a.mov", [stored], "png", "rgb24", prepare=turn))
    np.testing.assert_array_equal(frame, np.rot90(stored, turns)[:, :: -1 if mirrored else 1])


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [("a.mov", "png", "gray16be"), ("a.mov", "png", "rgb48be"), ("a.mkv", "ffv1", "gbrp16le")],
)
def test_thermal_counts_are_kept(tmp_path, name, codec, pixels):
    stored = COUNTS if pixels.startswith("gray") else np.dstack([COUNTS] * 3)
    [frame] = read_frames(encode(tmp_path / name, [stored], codec, pixels))
    assert frame.dtype == np.uint16
    np.testing.assert_array_equal(frame, COUNTS)


def test_ten_bit_video_is_bgr_if_it_has_color_and_else_keeps_its_depth(tmp_path):
    orange = np.full((32, 48, 3), (20, 120, 230), np.uint8)
    frames = [orange * 0, orange, FRAMES[5][:32, 80:128].copy()]
    read = list(read_frames(encode(tmp_path / "a.mkv", frames, "ffv1", "yuv420p10le")))
    np.testing.assert_allclose(read, frames, atol=4)
    [gray] = read_frames(encode(tmp_path / "b.mkv", [COUNTS], "ffv1", "yuv420p10le"))
    assert gray.dtype == np.uint16 and len(np.unique(gray)) > 10


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"),
        ("a.mp4", "ffconcat version 1.0\nfile {}\n"),
    ],
)
def test_a_playlist_opens_no_connection(tmp_path, name, text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / name).write_text(text.format(f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"))
        with pytest.raises(ValueError, match="playlist of URLs"):
            Recording(tmp_path / name)
        assert not select.select([server], [], [], 0)[0]


def test_a_pipe_and_too_wide_a_video_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    with pytest.raises(ValueError, match="is a pipe"):
        Recording(tmp_path / "pipe.mp4")
    with pytest.raises(ValueError, match="20000x8 px; the limits"):
        Recording(encode(tmp_path / "a.mov", [np.zeros((8, 20_000, 3), np.uint8)], "png", "rgb24"))


@pytest.mark.parametrize(
    ("colorspace", "levels"), [("ITU709", "MPEG"), ("ITU709", "JPEG"), ("ITU601", "JPEG")]
)
def test_the_stated_color_matrix_and_range_are_used(colorspace, levels):
    orange = np.full((32, 48, 3), (20, 120, 230), np.uint8)
    frame = av.VideoFrame.from_ndarray(orange, "bgr24")
    frame = av.video.reformatter.VideoReformatter().reformat(
        frame, format="yuv420p", dst_colorspace=colorspace, dst_color_range=levels
    )
    np.testing.assert_allclose(Converter(frame)(frame), orange, atol=3)
