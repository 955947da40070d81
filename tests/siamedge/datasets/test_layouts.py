import json

import numpy as np
import pytest

from siamedge.datasets import read_dataset
from tests.video_support.footage import numbered, write_images, write_rows, write_video

BOX = [11, 21, 30, 40]
SHIFTED = [10, 20, 30, 40]


def touch_images(folder, count, digits=4):
    folder.mkdir(parents=True)
    for number in range(1, count + 1):
        (folder / f"{number:0{digits}d}.jpg").touch()


def spans(root):
    return {s.name: (int(s.frame_paths[0].stem), int(s.frame_paths[-1].stem)) for s in read_dataset(root)}


def test_otb_and_its_oddities(tmp_path):
    for name, frames, files in [
        ("David", 770, {"": 471}),
        ("Football1", 81, {"": 74}),
        ("Human4", 3, {".1": 0, ".2": 3}),
        ("Jogging", 3, {".1": 3, ".2": 3}),
        ("Tiger1", 354, {"": 354}),
    ]:
        touch_images(tmp_path / name / "img", frames)
        for suffix, rows in files.items():
            write_rows(tmp_path / name / f"groundtruth_rect{suffix}.txt", [BOX] * rows)
    short = dict.fromkeys(["Human4-2", "Jogging-1", "Jogging-2"], (1, 3))
    assert spans(tmp_path) == {"David": (300, 770), "Football1": (1, 74), "Tiger1": (6, 354), **short}
    assert all(sequence.boxes[0].tolist() == SHIFTED for sequence in read_dataset(tmp_path))


def test_uav123_parts_of_one_video(tmp_path):
    expected = {
        "bird1_1": (1, 253),
        "bird1_2": (775, 780),
        "car1_1": (1, 5),
        "car1_2": (5, 9),
        "car1_s": (1, 3),
    }
    for name, (first, last) in expected.items():
        write_rows(tmp_path / f"anno/UAV123/{name}.txt", [BOX] * (last - first + 1))
    for name, frames in {"bird1": 780, "car1": 9, "car1_s": 3}.items():
        touch_images(tmp_path / "data_seq/UAV123" / name, frames, 6)
    write_rows(tmp_path / "anno/UAV20L/car1.txt", [BOX] * 9)
    assert spans(tmp_path) == expected
    assert spans(tmp_path / "anno/UAV20L") == {"car1": (1, 9)}
    assert read_dataset(tmp_path)[0].boxes[0].tolist() == SHIFTED


def test_got10k_and_lasot_flags_hide_the_target(tmp_path):
    got10k, lasot = tmp_path / "val/GOT-10k_Val_000001", tmp_path / "LaSOT/bear/bear-1"
    for folder in (got10k, lasot):
        write_rows(folder / "groundtruth.txt", [BOX] * 4)
    write_rows(got10k / "cover.label", [8, 0, 3, 8])
    write_rows(got10k / "absence.label", [0, 0, 0, 1])
    write_rows(lasot / "out_of_view.txt", [[0, 1, 0, 0]])
    write_rows(lasot / "full_occlusion.txt", [[0, 0, 0, 1]])
    for root, box in {"val": BOX, "LaSOT": SHIFTED}.items():
        np.testing.assert_array_equal(read_dataset(tmp_path / root)[0].boxes, [box, [np.nan] * 4] * 2)


def test_trackingnet_with_only_a_first_box(tmp_path):
    write_rows(tmp_path / "TEST/anno/a_0.txt", [BOX])
    write_images(tmp_path / "TEST/frames/a_0", [numbered(0)] * 11, "{}.jpg", first=0)
    (sequence,) = read_dataset(tmp_path)
    assert (sequence.labeled, len(sequence), sequence.frame_paths[-1].name) == (False, 11, "10.jpg")


def test_vot_folders_and_json_agree(tmp_path):
    diamond = [20, 0, 40, 10, 20, 20, 0, 10]
    write_rows(tmp_path / "ants/groundtruth.txt", [diamond] * 2)
    write_images(tmp_path / "ants/color", [numbered(0)] * 2)
    listing = {
        "ants": {"gt_rect": [diamond] * 2, "img_names": ["ants/color/0001.jpg", "ants/color/0002.jpg"]}
    }
    (tmp_path / "VOT2018.json").write_text(json.dumps(listing))
    for (sequence,) in map(read_dataset, (tmp_path, tmp_path / "VOT2018.json")):
        assert (sequence.layout, sequence.frame_size) == ("vot", (128, 64))
        assert (
            sequence.boxes[1].tolist() == [0, 0, 40, 20] and sequence.polygons[1].ravel().tolist() == diamond
        )
    (tmp_path / "VOT2018.json").write_text(json.dumps(listing).replace("40", "Infinity"))
    with pytest.raises(ValueError, match="ants has an infinite coordinate"):
        read_dataset(tmp_path / "VOT2018.json")


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(
    "write", [write_images, lambda folder, frames: write_video(folder / "a.avi", frames)]
)
def test_a_count_that_does_not_fit_is_refused(tmp_path, rows, write):
    write(tmp_path, [numbered(0)] * 4)
    write_rows(tmp_path / "groundtruth.txt", [BOX] * rows)
    with pytest.raises(ValueError, match=f"groundtruth.txt has {rows} rows for 4 frames"):
        list(read_dataset(tmp_path)[0].frames())


def test_other_folders_and_repeated_names_are_refused(tmp_path):
    write_video(tmp_path / "video.avi", [numbered(0)])
    write_rows(tmp_path / "labels.txt", [BOX])
    (tmp_path / "list.txt").touch()
    with pytest.raises(ValueError, match="is not a data set"):
        read_dataset(tmp_path)
    for split in ("train", "val"):
        write_rows(tmp_path / split / "dog/groundtruth.txt", [BOX])
    with pytest.raises(ValueError, match="share the name dog"):
        read_dataset(tmp_path)
