import pytest

from siamedge.runtime.video import folders
from siamedge.runtime.video.folders import list_frames, times_in_names


def fill(folder, names):
    for name in names.split():
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    "names",
    [
        "1700000000.0.jpg 1700000000.033.jpg 1700000000.1.jpg 1700000001.jpg 1700000001.05.jpg",
        "t0.25.png t0.5.png t0.75.png t1.0.png t10.0.png",
        "1.8.jpg 1.9.jpg 1.10.jpg 1.11.jpg 2.1.jpg",
        "2024.1.9.jpg 2024.1.15.jpg 2024.10.1.jpg",
        "frame.9.jpg frame.10.JPG Frame.11.jpeg",
    ],
)
def test_frames_come_in_the_order_that_a_person_gives_them(tmp_path, names):
    assert [path.name for path in list_frames(fill(tmp_path, names))] == names.split()


@pytest.mark.parametrize(
    ("names", "times"),
    [
        ("1700000000.0.jpg 1700000000.033.jpg 1700000000.1.jpg", [0, 0.033, 0.1]),
        ("1403636579763555584.png 1403636579813555584.png", [0, 0.05]),
        ("cam_1700000000000.png cam_1700000000040.png", [0, 0.04]),
        ("1000000001.png 1000000002.png", None),
        ("1.png 3.png", None),
    ],
)
def test_unix_times_in_names_are_the_frames_times(tmp_path, names, times):
    assert times_in_names(list_frames(fill(tmp_path, names))) == times


@pytest.mark.parametrize(
    "names",
    ["1.jpg 2.jpg 3.jpg 4.jpg 1.png", "1.png 1_mask.png 2.png 2_mask.png", "l1.png l2.png r1.png r2.png"],
)
def test_a_second_series_is_refused(tmp_path, names):
    with pytest.raises(ValueError, match=r"two images for one frame.*masks"):
        list_frames(fill(tmp_path, names))


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        ("1.jpg 2.jpg 3.heic", "left out 1 image(s) of a type that is not read, such as 3.heic"),
        ("1.jpg 2.jpg cover.jpg", "such as cover.jpg"),
        ("1.jpg 2.jpg 3.jpg 6.jpg", "2 number(s) are missing, the first after 3.jpg"),
    ],
)
def test_what_is_odd_is_said(tmp_path, caplog, names, warning):
    list_frames(fill(tmp_path, names))
    assert warning in caplog.text


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "MAX_FILES", 2)
    with pytest.raises(ValueError, match="more than 2 files"):
        list_frames(fill(tmp_path, "1.jpg 2.jpg 3.jpg"))
