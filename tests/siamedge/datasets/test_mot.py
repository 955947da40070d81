import numpy as np
import pytest

from siamedge.datasets import read_dataset, single_targets
from tests.video_support.footage import write_mot

BOX = (11, 11, 20, 40)


def people(folder, rows):
    return read_dataset(write_mot(folder, rows, 2))[0].people


def test_mot16_gives_pedestrians_with_their_visibility(tmp_path, caplog):
    rows = [(2, 5, *BOX, 1, 1, 0.25), (1, 5, *BOX, 0, 1, 1), (1, 6, *BOX, 1, 3, 1), (3, 5, *BOX, 1, 1, 1, "")]
    read = people(tmp_path, rows)
    assert (read.ids, read.counted.tolist(), read.visibility.tolist()) == ([5], [[False, True]], [[1, 0.25]])
    assert read.boxes[0, 1].tolist() == [10, 10, 20, 40]
    assert "labels 1 frames that have no image" in caplog.text


def test_mot15_has_world_coordinates_there_so_visibility_is_estimated(tmp_path):
    boxes = {1: BOX, 2: (21, 11, 20, 45), 3: (86, 11, 20, 40)}
    read = people(tmp_path, [(1, person, *box, 1, 4.4, 0.1, 0) for person, box in boxes.items()])
    assert read.visibility[:, 0].tolist() == [0.5, 1, 0.75] and np.isnan(read.boxes[:, 1]).all()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([BOX], "line 1: expected frame,id"),
        ([(0, 1, *BOX)], "frames count from 1"),
        ([(1, -1, *BOX)], "ids from 0"),
        ([(1, 1, *BOX)] * 2, "frame 1, id 1: this person has two boxes"),
        ([(1, 1, 5, 5, 0, 9)], "no area"),
        ([(1, 1, *BOX, 1, 1, 80)], "from 0 to 1"),
        ([(1, 1, *BOX), (2, 1, *BOX, 1)], "mixes rows of 6 and 7"),
    ],
)
def test_bad_truth_is_refused_with_its_cause(tmp_path, rows, cause):
    with pytest.raises(ValueError, match=cause):
        people(tmp_path, rows)


def test_images_must_be_named_by_number(tmp_path):
    (write_mot(tmp_path, [(1, 1, *BOX)], 2) / "img1/0002.jpg").rename(tmp_path / "img1/last.jpg")
    with pytest.raises(ValueError, match="named by its number"):
        read_dataset(tmp_path)


def test_each_person_is_a_sequence_from_their_first_clear_frame(tmp_path, logs_warning):
    rows = [(frame, 7, *BOX, 1, 1, seen) for frame, seen in enumerate((0.5, 1, 0.1, 0.5), 1)]
    with logs_warning("left out 1 people"):
        (one,) = single_targets(read_dataset(write_mot(tmp_path / "a", [*rows, (1, 8, *BOX, 1, 1, 0.3)], 5)))
    assert (one.name, [int(path.stem) for path in one.frame_paths]) == ("a-7", [2, 3, 4])
    np.testing.assert_array_equal(one.boxes[:, 0], [10, np.nan, 10])


def test_frames_of_another_size_than_stated_are_refused(tmp_path):
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nimWidth=200\nimHeight=120\n")
    with pytest.raises(ValueError, match=r"200x120, but .* has 100x60"):
        people(tmp_path, [(1, 1, *BOX)])
