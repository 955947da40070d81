import cv2
import numpy as np
import pytest

from siamedge.runtime.video import Recording, open_source, read_frames
from tests.video_support.footage import number_of, numbered, write_images, write_video

FRAMES = [numbered(number) for number in range(12)]
COUNTS = np.random.default_rng(0).integers(7000, 8020, (32, 48), np.uint16)


def test_a_folder_is_read_in_natural_order_without_its_litter(tmp_path):
    folder = write_images(tmp_path / "vol d'été 100%", FRAMES, "Frame {}.PNG")
    for litter in ("._Frame 1.PNG", "groundtruth.txt", "Thumbs.db"):
        (folder / litter).write_text("not an image")
    assert [number_of(frame) for frame in read_frames(folder)] == list(range(12))


def test_a_video_loses_no_frame_to_reading_ahead_and_keeps_its_times(tmp_path):
    path = write_video(tmp_path / "clip.mp4", FRAMES, fps=20).rename(tmp_path / "take ! at 12:30@home.mp4")
    with open_source(str(path)) as source:
        seconds, frames = zip(*source.frames, strict=True)
    assert [number_of(frame) for frame in frames] == list(range(12))
    assert seconds == pytest.approx(np.arange(12) / 20)


def test_thermal_images_keep_their_counts_and_other_images_become_bgr(tmp_path):
    write_images(tmp_path, [COUNTS, np.uint8(COUNTS >> 8), np.dstack([COUNTS] * 3)], "{}.png")
    thermal, gray, deep_color = read_frames(tmp_path)
    np.testing.assert_array_equal(thermal, COUNTS)
    np.testing.assert_array_equal(gray, np.dstack([COUNTS >> 8] * 3))
    np.testing.assert_array_equal(deep_color, COUNTS)


def test_a_thermal_video_keeps_its_counts(tmp_path):
    options = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    codec = cv2.VideoWriter_fourcc(*"FFV1")
    writer = cv2.VideoWriter(str(tmp_path / "t.mkv"), cv2.CAP_FFMPEG, codec, 9, (48, 32), options)
    writer.write(COUNTS)
    writer.release()
    np.testing.assert_array_equal(next(read_frames(tmp_path / "t.mkv")), COUNTS)


@pytest.mark.parametrize(
    ("name", "content"),
    [("empty.mp4", b""), ("noise.mp4", bytes(range(256)) * 9), ("boxes.txt", b"1,2,3,4\n" * 999)],
)
def test_what_is_not_a_video_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} cannot be decoded"):
        Recording(tmp_path / name)


def test_an_empty_folder_and_a_damaged_image_are_named(tmp_path, caplog):
    with pytest.raises(ValueError, match="holds no images"):
        Recording(tmp_path)
    (write_images(tmp_path, FRAMES) / "0003.jpg").write_bytes(b"")
    with open_source(tmp_path) as source:
        read = [(number, number_of(frame)) for number, _, frame in source.numbered]
    assert read == [(number, number) for number in range(12) if number != 2]
    assert "read 11 of 12 frames; 1 could not be decoded, the first being 0003.jpg" in caplog.text
