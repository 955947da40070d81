import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from dataclasses import replace

import cv2
import pytest

from siamedge.benchmarks.trackers import distinct_names, model_tracker_specs
from siamedge.model_writer import save_model
from siamedge.runtime.model import load_model
from tests.video_support.footage import panning, write_images, write_rows, write_sequence

RUN = ("eval", "data", "--backend", "onnxruntime", "--jobs", 1, "--json")


@pytest.fixture
def data(tmp_path):
    for name, step in {"slow": 1, "fast $x_$": 4}.items():
        write_sequence(tmp_path / "data" / name, 14, step)
    return tmp_path / "data"


def test_struck_on_otb100_gives_the_published_figures(siamedge, shared_data, caplog):
    root = shared_data / "reference-results/otb100"
    report = json.loads(siamedge("eval", root / "groundtruth", "--results", root / "Struck", "--json"))
    assert (report["auc"], report["precision"]) == pytest.approx((0.4625, 0.6404), abs=5e-5)
    assert "ClifBar.txt covers 329 of 472" in caplog.text


def test_dasiamrpn_on_vot2018_gives_the_published_figures(siamedge, shared_data):
    root = shared_data / "reference-results/vot2018"
    report = json.loads(siamedge("eval", root / "VOT2018.json", "--results", root / "DaSiamRPN", "--json"))
    assert (report["accuracy"], report["eao"]) == pytest.approx((0.586, 0.383), abs=0.005)
    assert (report["failures"], round(report["robustness"], 3)) == (59, 0.276)


@pytest.mark.parametrize(
    ("protocol", "measure"),
    [("ope", "auc"), ("vot", "accuracy"), ("long-term", "f_score"), ("multi-start", "auc")],
)
def test_a_model_is_scored_and_its_files_score_the_same(siamedge, data, protocol, measure):
    report = json.loads(siamedge(*RUN, "--protocol", protocol, "--starts", 2, "--out", "results"))
    assert report[measure] > 0.6
    assert json.loads(siamedge(*RUN, "--protocol", protocol, "--results", "results/siamedge")) == report


def test_processes_give_the_same_boxes(siamedge, data):
    alone, together = (json.loads(siamedge(*RUN, "--jobs", jobs, "--out", jobs)) for jobs in (1, 2))
    assert alone["trackers"]["siamedge"]["by_sequence"] == together["trackers"]["siamedge"]["by_sequence"]


def test_a_run_resumes_but_never_with_another_model_or_other_truth(siamedge, data, tmp_path):
    model = load_model()
    files = {name: model.read(name) for name in model.digests}
    save_model(tmp_path / "mine", model.spec, files)
    command, result = (*RUN, "--model", "mine", "--out", "results"), tmp_path / "results/mine/slow.txt"
    siamedge(*command, "--only", "SLO*")
    written = result.stat().st_ino
    assert json.loads(siamedge(*command))["sequences"] == 2 and result.stat().st_ino == written

    write_rows(data / "slow/groundtruth.txt", panning(14, 1)[1] + 1)
    before = result.read_text()
    siamedge(*command)
    assert result.read_text() != before

    cached = json.loads(siamedge(*RUN, "--model", "mine"))["trackers"]["mine"]["results"]
    save_model(tmp_path / "mine", replace(model.spec, identity="retrained"), files)
    assert "from another model" in siamedge.fails(*command)
    assert json.loads(siamedge(*RUN, "--model", "mine"))["trackers"]["mine"]["results"] != cached


def test_deleted_results_are_made_again_and_edited_ones_need_overwrite(siamedge, data, tmp_path):
    command, result = (*RUN, "--only", "slow", "--out", "results"), tmp_path / "results/siamedge/slow.txt"
    siamedge(*command)
    boxes = result.read_text()
    result.unlink()
    siamedge(*command)
    assert result.read_text() == boxes
    write_rows(result, panning(14)[1])
    assert "slow.txt has been changed" in siamedge.fails(*command)
    siamedge(*command, "--overwrite")
    assert result.read_text() == boxes


@pytest.mark.parametrize(
    "name",
    ["out/siamedge/slow.txt", "out/siamedge/times/slow_time.txt", "out/siamedge/Slow.txt", "out/speed.png"],
)
def test_a_file_of_the_users_own_is_refused_before_anything_is_written(siamedge, data, tmp_path, name):
    notes = write_rows(tmp_path / name, [1])
    assert f"{name} exists" in siamedge.fails(*RUN, "--out", "out", "--plots", "out")
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [notes]
    assert notes.read_text() == "1\n"


def test_overwriting_leaves_no_start_of_the_old_run_to_be_scored(siamedge, data, tmp_path):
    command = (*RUN, "--only", "slow", "--out", "results")
    siamedge(*command, "--starts", 2)
    assert "--overwrite" in siamedge.fails(*command)
    siamedge(*command, "--overwrite")
    assert not list(tmp_path.rglob("*_002.txt"))
    words = ("--model", load_model().folder, "--results", "results/siamedge", "--overwrite")
    assert "is an input" in siamedge.fails(*command, *words)


def test_a_changed_middle_frame_gives_a_new_score(siamedge, tmp_path):
    frames, boxes = panning(6, 8)
    folder = write_images(tmp_path / "data/a", frames, "{}.bmp")
    write_rows(folder / "groundtruth.txt", boxes)
    before, status = json.loads(siamedge(*RUN)), (folder / "4.bmp").stat()
    write_images(folder, frames[:1], "{}.bmp", first=4)  # of the same size, and next of the same age
    os.utime(folder / "4.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert json.loads(siamedge(*RUN))["ao"] < before["ao"]
    assert "plots would join them" in siamedge.fails(*RUN, "--plots", folder)


@pytest.mark.parametrize("ingredient", ["library_versions", "code_digest", "cpu_name"])
def test_results_are_not_reused_after_an_upgrade(siamedge, data, monkeypatch, ingredient):
    def folder():
        return json.loads(siamedge(*RUN, "--only", "slow"))["trackers"]["siamedge"]["results"]

    before = folder()
    assert folder() == before
    monkeypatch.setattr(f"siamedge.benchmarks.evaluation.receipts.{ingredient}", lambda *_: "newer")
    assert folder() != before


def test_multi_start_needs_no_first_box_and_reports_on_found(siamedge, data):
    write_rows(data / "slow/groundtruth.txt", [[float("nan")] * 4, *panning(14, 1)[1][1:]])
    assert "no box in its first row" in siamedge.fails(*RUN)
    report = json.loads(siamedge(*RUN, "--protocol", "multi-start", "--only", "slow", "--plots", "plots"))
    assert (report["runs"], report["frames"]) == (2, 13 + 14)
    assert report["wrongly_found"] == pytest.approx(
        1 / 25
    )  # the walker is there, whatever the first row says
    assert report["found_on_target"] == 1 and sum(row["frames"] for row in report["calibration"]) == 25
    assert "wrongly_found" in siamedge(*RUN[:-1], "--protocol", "multi-start", "--plots", "plots")


def test_no_two_trackers_share_a_name():
    assert distinct_names(["a", "a", "a-1", "b"]) == ["a-2", "a-3", "a-1", "b"]


def test_engines_are_never_scored_on_the_cpu_unasked(tmp_path):
    model = load_model()
    files = {name: model.read(name) for name in model.digests}
    save_model(tmp_path, replace(model.spec, engine={"gpu": "another"}), {**files, "search.engine": b""})
    assert model_tracker_specs([tmp_path], "auto", 1)[0].backend == "tensorrt"


def test_a_setting_changes_the_results_and_where_they_are_cached(siamedge, data):
    plain, changed = (
        json.loads(siamedge(*RUN, *words))["trackers"]["siamedge"] for words in ([], ["--set", "size_lr=0"])
    )
    assert plain["results"] != changed["results"] and plain["by_sequence"] != changed["by_sequence"]


def test_gray_scores_what_gray_footage_would(siamedge, tmp_path):
    frames, boxes = panning(4)
    for name, pictures in {
        "data": frames,
        "dull": [cv2.cvtColor(f, cv2.COLOR_BGR2GRAY) for f in frames],
    }.items():
        write_rows(write_images(tmp_path / name / "a", pictures, "{}.png") / "groundtruth.txt", boxes)
    color, gray, dull = (
        json.loads(siamedge(*words))["ao"] for words in (RUN, (*RUN, "--gray"), ("eval", "dull", *RUN[2:]))
    )
    assert color != gray == dull
    assert "only reads files" in siamedge.fails(*RUN, "--gray", "--results", "data")


def test_workers_end_when_the_run_is_killed(tmp_path):
    for name, count in {"long": 100, "short": 2}.items():
        write_sequence(tmp_path / "data" / name, count)
    command = [sys.executable, "-m", "siamedge", "eval", tmp_path / "data", "--backend", "onnxruntime"]
    with subprocess.Popen(
        [*command, "--jobs=2", "--starts=9", "--out", tmp_path], stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None and not (tmp_path / "siamedge/short.txt").exists():
            time.sleep(0.02)
        process.kill()
        process.communicate(timeout=60)  # the pipe closes only when the last worker has gone
    assert (tmp_path / "siamedge/short.txt").exists()


def test_several_trackers_are_tabled_and_drawn(siamedge, data, tmp_path):
    for folder in data.iterdir():
        write_rows(tmp_path / "_still $a^$" / f"{folder.name}.txt", [panning(1)[1][0]] * 14)
        write_rows(tmp_path / "_still $a^$/times" / f"{folder.name}_time.txt", [0.01] * 14)
    shutil.copytree(tmp_path / "_still $a^$", tmp_path / "copy")
    printed = siamedge("eval", data, "--results", "_still $a^$", "copy", "--plots", "plots")
    assert "Worst for copy: fast $x_$" in printed and " 100\n" in printed
    for name in ("success", "precision", "speed", "worst"):
        assert cv2.imread(f"plots/{name}.png").std() > 10


def test_a_test_set_gives_an_archive_for_its_server(siamedge, tmp_path):
    frames, boxes = panning(4)
    write_rows(write_images(tmp_path / "data/GOT-10k_Test_000001", frames) / "groundtruth.txt", boxes[:1])
    with zipfile.ZipFile(json.loads(siamedge(*RUN))["submissions"][0]) as archive:
        stem = "GOT-10k_Test_000001/GOT-10k_Test_000001"
        assert archive.namelist() == [f"{stem}_001.txt", f"{stem}_time.txt"]
        assert len(archive.read(f"{stem}_001.txt").splitlines()) == 4
    mine = write_rows(tmp_path / "out/siamedge.zip", [1])
    assert "siamedge.zip exists" in siamedge.fails(*RUN, "--out", "out")
    assert list(mine.parent.iterdir()) == [mine]
    for words in (["--overwrite"], []):
        siamedge(*RUN, "--out", "out", *words)
    assert zipfile.is_zipfile(mine)
    write_sequence(tmp_path / "data/labeled")
    assert "name one split" in siamedge.fails(*RUN)


def test_results_that_do_not_fit_get_no_score(siamedge, data, tmp_path):
    command, boxes = ("eval", data / "slow", "--results", "theirs"), panning(14)[1]
    write_rows(tmp_path / "theirs/other.txt", boxes)
    assert "no results for slow" in siamedge.fails(*command)
    write_rows(tmp_path / "theirs/slow.txt", boxes[1:])
    assert "slow.txt has 13 rows, but slow has 14 frames" in siamedge.fails(*command)
    write_rows(tmp_path / "theirs/slow.txt", boxes)
    assert "slow.txt holds one-pass results" in siamedge.fails(*command, "--protocol", "vot")
    assert "confidence" in siamedge.fails(*command, "--protocol", "long-term")
    write_rows(tmp_path / "theirs/slow.txt", [1, *boxes[2:], 2])
    assert "holds results with resets" in siamedge.fails(*command)
    assert "holds no peer" in siamedge.fails(*command, "--peers", "theirs")
