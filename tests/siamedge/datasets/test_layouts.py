import json

import numpy as np
import pytest

from siamedge.datasets import read_dataset
from tests.video_support.footage import number_of, numbered, write_images, write_rows, write_video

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


def names(root, **options):
    return [sequence.name for sequence in read_dataset(root, **options)]


def test_truth_is_found_under_its_usual_misspellings_and_other_folders_are_named(tmp_path, logs_warning):
    files = ["GroundTruth.txt", "groundtruth.txt.txt", "groundtruth.csv", "ground_truth.txt", "boxes.txt"]
    for name, file in zip("abcde", files, strict=True):
        write_rows(tmp_path / name / file, [BOX])
    with logs_warning("left out, having no groundtruth.txt .*: e$"):
        assert names(tmp_path) == list("abcd")
    write_rows(tmp_path / "a/groundtruth.csv", [BOX])
    with pytest.raises(ValueError, match="name the right one"):
        read_dataset(tmp_path)
    with logs_warning("left out a: "):
        assert names(tmp_path, needed=lambda name: name != "a") == list("bcd")


def test_a_loop_of_links_is_refused(tmp_path):
    for here, there in ("ab", "ba"):
        (tmp_path / here).mkdir()
        (tmp_path / here / "link").symlink_to(tmp_path / there)
    with pytest.raises(ValueError, match="makes a loop"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("file", "folder", "layout"),
    [
        ("OTB100", "a", "otb"),
        ("UAV20L", "a", "uav123"),
        ("NFS30", "a", "plain"),
        ("VOT2019", "a/color", "vot"),
    ],
)
def test_pysot_json_gives_its_benchmark_on_the_named_frames(tmp_path, file, folder, layout):
    touch_images(tmp_path / folder, 9)
    video = {"gt_rect": [BOX] * 2, "img_names": ["a/0001.jpg", "a/0009.jpg"]}
    (tmp_path / f"{file}.json").write_text(json.dumps({"a": video}))
    assert spans(tmp_path / f"{file}.json") == spans(tmp_path) == {"a": (1, 9)}
    assert read_dataset(tmp_path)[0].layout == layout


def test_pysot_marks_the_frames_of_lasot_that_are_in_view(tmp_path):
    video = {"gt_rect": [BOX] * 3, "img_names": list("abc"), "absent": [1, 0, 1]}
    (tmp_path / "LaSOT.json").write_text(json.dumps({"a": video}))
    assert read_dataset(tmp_path)[0].absent.tolist() == [False, True, False]


def test_uav123_without_its_inner_folders_and_without_a_part(tmp_path):
    touch_images(tmp_path / "data_seq/person14", 9)
    for part in (1, 3):
        write_rows(tmp_path / f"anno/person14_{part}.txt", [BOX] * 3)
    for root in (tmp_path, tmp_path / "anno"):
        first, third = read_dataset(root)
        assert first.frame_paths[-1] == tmp_path / "data_seq/person14/0003.jpg"
        with pytest.raises(ValueError, match=r"person14_2\.txt ends, and that is missing"):
            next(third.frames())


def test_lasot_is_split_by_its_testing_set(tmp_path, logs_warning):
    for name in ("bear-1", "bear-2"):
        write_rows(tmp_path / "bear" / name / "groundtruth.txt", [BOX])
    write_rows(tmp_path / "testing_set.txt", ["bear-2", "cat-1"])
    with logs_warning("missing: cat-1"):
        assert (names(tmp_path), names(tmp_path, training=True)) == (["bear-2"], ["bear-1"])


@pytest.mark.parametrize(("labels", "rows"), [("annotations", 3), ("initialization", 1)])
def test_visdrone(tmp_path, labels, rows):
    write_images(tmp_path / "sequences/uav01_s", [numbered(0)] * 3, "img{:07d}.jpg")
    write_rows(tmp_path / labels / "uav01_s.txt", [BOX] * rows)
    (sequence,) = read_dataset(tmp_path)
    assert (len(sequence.frame_paths), sequence.labeled, sequence.boxes[0].tolist()) == (3, rows > 1, SHIFTED)


def test_anti_uav_gives_a_sequence_for_each_camera(tmp_path):
    for camera in ("infrared", "visible"):
        write_video(tmp_path / f"a/{camera}.avi", [numbered(0)] * 3)
        labels = {"exist": [1, 0, 1], "gt_rect": [BOX, [], [0, 0, 0, 0]]}
        (tmp_path / f"a/{camera}.json").write_text(json.dumps(labels))
    sequences = read_dataset(tmp_path)
    assert {s.name: s.source.stem for s in sequences} == {"a_IR": "infrared", "a_RGB": "visible"}
    np.testing.assert_array_equal(sequences[0].boxes, [BOX, [np.nan] * 4, [np.nan] * 4])
    assert sequences[0].absent.tolist() == [False, True, False]


def write_cvat(folder, width=128, last=8):
    box = '<box frame="{}" outside="{}" xtl="{}" ytl="10" xbr="{}" ybr="20" rotation="{}"/>'.format
    write_video(folder / "flight.avi", [numbered(number) for number in range(10)])
    (folder / "annotations.xml").write_text(
        f"<annotations><meta><task><start_frame>2</start_frame><stop_frame>{last}</stop_frame>"
        f"<frame_filter>step=2</frame_filter><original_size><width>{width}</width><height>64</height>"
        f'</original_size></task></meta><track id="0">{box(2, 0, 0, 20, 0)}{box(6, 0, 8, 28, 0)}'
        f'{box(8, 1, 8, 28, 0)}</track><track id="1">{box(6, 0, 0, 20, 90)}</track>'
        '<track id="2"><points frame="2" points="1,1"/></track></annotations>'
    )
    return folder


def test_cvat_tracks_are_sequences_on_the_frames_of_their_task(tmp_path, logs_warning):
    with logs_warning("left out tracks .*: 2"):
        first, second = read_dataset(write_cvat(tmp_path / "a"))
    np.testing.assert_array_equal(first.boxes, [*([x, 10, 20, 10] for x in (0, 4, 8)), [np.nan] * 4])
    np.testing.assert_allclose(second.boxes, [[5, 5, 10, 20]] * 2)
    assert {s.name: list(map(number_of, s.frames())) for s in (first, second)} == {
        "a-0": [2, 4, 6, 8],
        "a-1": [6, 8],
    }


def test_a_stated_size_and_length_are_checked(tmp_path):
    with pytest.raises(ValueError, match=r"labeled on frames of 256x64, but .* has 128x64"):
        next(read_dataset(write_cvat(tmp_path, width=256))[0].frames())
    with pytest.raises(ValueError, match="limit on their product"):
        read_dataset(write_cvat(tmp_path, last=10**10))
