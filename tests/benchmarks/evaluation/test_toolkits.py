"""Each benchmark's own toolkit differs from the others somewhere. The figures are worked from their rules."""

import json
import struct

import numpy as np
import pytest

from siamedge.benchmarks.evaluation.result_files import read_results, write_runs
from siamedge.benchmarks.evaluation.scoring import score_folder
from siamedge.datasets import read_dataset
from tests.video_support.footage import numbered, write_images, write_mot, write_rows

BOX, HALF, MISS, EMPTY, NAN = [10, 10, 20, 20], [10, 10, 20, 10], [90, 10, 20, 20], [0] * 4, [np.nan] * 4
PERFECT = 20 / 21  # no overlap exceeds the last threshold


def measures(root, rows=None, name="a", protocol="ope"):
    if rows:
        write_rows(root.parent / f"results/{name}.txt", rows)
    return score_folder(root.parent / "results", read_dataset(root), protocol).measures


def test_lasot_cuts_long_results_and_repeats_the_last_box(tmp_path, logs_warning):
    write_rows(tmp_path / "a/groundtruth.txt", [BOX] * 4)
    write_rows(tmp_path / "a/out_of_view.txt", [0] * 4)
    with logs_warning("only the first 4"):
        assert measures(tmp_path / "a", [BOX, BOX, EMPTY, NAN, MISS])["auc"] == pytest.approx(PERFECT)


def test_lasot_tells_an_absent_target_from_one_at_the_edge(tmp_path):
    truth = [BOX, [0, 10, 20, 20], BOX, BOX]
    write_rows(tmp_path / "annos/a.txt", truth)
    write_rows(tmp_path / "annos/absent/a.txt", [0, 0, 1, 0])
    scored = measures(tmp_path / "annos", truth)
    assert (scored["auc"], scored["precision"]) == pytest.approx((PERFECT / 2, 3 / 4))


@pytest.mark.parametrize(
    ("folder", "gap", "hits"),
    [("OTB100", EMPTY, 3 / 4), ("VisDrone", EMPTY, 3 / 4), ("UAV123", NAN, 2 / 4), ("mine", NAN, 2 / 3)],
)
def test_whose_toolkit_repeats_a_box_across_a_gap(tmp_path, folder, gap, hits):
    write_rows(tmp_path / folder / "a.txt", [BOX, BOX, gap, BOX])
    assert measures(tmp_path / folder, [BOX, BOX, EMPTY, EMPTY])["auc"] == pytest.approx(PERFECT * hits)


def test_loose_truth_with_absent_rows_is_perfect_against_itself(tmp_path):
    truth = [BOX, EMPTY, [0, 0, 9, 9]]
    write_rows(tmp_path / "test/a.txt", truth)
    assert measures(tmp_path / "test", truth)["auc"] == pytest.approx(PERFECT)


def test_got10k_pools_frames_trims_boxes_and_skips_covered_ones(tmp_path):
    for name, rows, covers in (("a", [MISS, [90, 10, 99, 20], MISS], [8, 8, 0]), ("b", [BOX] * 4, [8] * 4)):
        write_rows(tmp_path / f"val/{name}/groundtruth.txt", [MISS] * len(rows))
        write_rows(tmp_path / f"val/{name}/cover.label", covers)
        (tmp_path / f"val/{name}/meta_info.ini").write_text("resolution: (110, 60)")
        write_rows(tmp_path / f"results/{name}/{name}_001.txt", rows)
    assert measures(tmp_path / "val")["ao"] == pytest.approx(1 / 4)


def test_pytracking_names_and_times(tmp_path):
    write_rows(tmp_path / "UAV123/a.txt", [BOX] * 3)
    write_rows(tmp_path / "results/uav_a_time.txt", [0.02] * 3)
    scored = measures(tmp_path / "UAV123", [BOX] * 3, "uav_a")
    assert (scored["auc"], scored["fps"]) == pytest.approx((PERFECT, 50))


def test_the_vot_toolkits_binary_results(tmp_path):
    write_rows(tmp_path / "a/groundtruth.txt", [BOX] * 4)
    home = write_rows(tmp_path / "results/baseline/a/a_001_time.value", [0.5] * 4).parent
    corners = 10, 10, 30, 10, 30, 30, 10, 30
    content = struct.pack("<hI BI B4f BH8f BI", 1, 4, 0, 1, 1, *HALF, 2, 4, *corners, 0, 2)
    (home / "a_001.bin").write_bytes(content)
    ((run,),) = read_results(tmp_path / "results", read_dataset(tmp_path / "a"), "vot")
    assert (run.states.tolist(), run.boxes[1:3].tolist(), run.seconds[1]) == (
        [1, -1, -1, 2],
        [HALF, BOX],
        0.5,
    )
    (home / "a_001.bin").write_bytes(content[:-3])
    with pytest.raises(ValueError, match="cut short"):
        read_results(tmp_path / "results", read_dataset(tmp_path / "a"), "vot")


@pytest.fixture
def anti_uav(tmp_path):
    labels = {"exist": [1, 1, 1, 0, 0, 1], "gt_rect": [BOX, BOX, BOX, [], EMPTY, []]}
    for folder in ("a", "results"):
        (tmp_path / folder).mkdir()
    (tmp_path / "a/IR_label.json").write_text(json.dumps(labels))
    return tmp_path / "a"


def test_anti_uav_state_accuracy(anti_uav, tmp_path, logs_warning):
    (tmp_path / "results/a_IR.txt").write_text(json.dumps({"res": [BOX, HALF, [0], [], BOX, BOX]}))
    scored = measures(anti_uav)
    assert scored["state_accuracy"] == pytest.approx(2.5 / 5)
    assert scored["state_accuracy_penalized"] == pytest.approx(0.5 - 0.2 * (1 / 3) ** 0.3)
    with logs_warning("an empty box earns nothing"):
        assert measures(anti_uav, [BOX, BOX, BOX, 0, EMPTY, BOX])["state_accuracy"] == pytest.approx(4 / 5)


def test_a_lost_target_is_written_as_anti_uav_takes_it(anti_uav, tmp_path):
    write_rows(tmp_path / "theirs/a.txt", [BOX] * 6)
    (sequence,) = read_dataset(anti_uav)
    (runs,) = read_results(tmp_path / "theirs", [sequence], "ope")
    runs[0].confidence[3:5] = 0
    write_runs(tmp_path / "results", sequence, runs, "ope")
    assert json.loads((tmp_path / "results/a.txt").read_text())["res"][2:4] == [BOX, [0]]
    assert measures(anti_uav)["state_accuracy"] == 1


def test_motchallenge_takes_a_single_target_protocol(siamedge, tmp_path):
    write_mot(tmp_path / "mot/a", [(frame, 7, *BOX) for frame in (2, 3)], 3)
    write_rows(tmp_path / "results/a-7.txt", [BOX] * 2)
    report = siamedge("eval", "mot", "--protocol", "ope", "--only", "a", "--results", "results", "--json")
    assert json.loads(report)["auc"] == pytest.approx(PERFECT)


def test_a_missing_part_of_uav123_stops_only_the_parts_after_it(siamedge, tmp_path, caplog):
    write_images(tmp_path / "uav/data_seq/car1", [numbered(85)] * 2)
    for part in (1, 3):
        write_rows(tmp_path / f"uav/anno/car1_{part}.txt", [BOX] * 2)
    command = ("eval", "uav", "--backend", "onnxruntime", "--jobs", 1, "--json")
    assert json.loads(siamedge(*command))["sequences"] == 1 and "left out car1_3" in caplog.text
    assert "car1_2.txt ends" in siamedge.fails(*command, "--only", "car1_3")
