import json

import cv2
import pytest

from siamedge.benchmarks.speed.suite import TARGET_COUNTS
from siamedge.cli.commands.bench import print_report
from siamedge.model_writer import save_model
from siamedge.runtime.model import BUNDLED_MODEL, load_model


def test_the_report_is_whole_and_is_printed_and_drawn(siamedge, capfd, tmp_path, monkeypatch):
    monkeypatch.setattr("siamedge.benchmarks.speed.suite.TARGET_COUNTS", TARGET_COUNTS[:2])
    monkeypatch.setattr("siamedge.benchmarks.speed.timing.WARM_UP_STEPS", 1)
    model = load_model(BUNDLED_MODEL)
    save_model(tmp_path / "mine", model.spec, {name: model.read(name) for name in model.digests})
    words = ("--model", "mine", "--backend", "onnxruntime", "--frames", 3, "--plot", "speed.png")
    report = json.loads(siamedge("bench", *words, "--json"))

    (row,) = report["trackers"].values()
    assert (row["backend"], row["precision"], row["found"]) == ("onnxruntime", "fp32", 1)
    assert 1 <= row["frames"] <= 3  # a turn on a busy machine is cut short
    assert all(part["median_ms"] > 0 for part in row["parts"].values())
    assert list(row["targets"]) == ["1", "2"] and len(row["scenes"]) == 5
    for name, peer in report["peers"].items():
        assert row["speedup"][name] == pytest.approx(peer["median_ms"] / row["median_ms"])
    assert cv2.imread("speed.png").std() > 10

    report["machine"]["jetson"] = {"board": "Orin", "power_mode": None}
    row["jetson"] = dict.fromkeys(["gpu_load", "celsius", "watts", "frames_per_joule"], None)
    row["jetson"]["throttling"] = ["it reached 99 C"]
    print_report(report)
    printed = capfd.readouterr().out
    assert (
        "power mode    missing" in printed
        and "Throttling during onnxruntime fp32: it reached 99 C" in printed
    )


def test_a_picture_of_the_users_is_refused_before_the_timing(siamedge, tmp_path, monkeypatch):
    monkeypatch.delattr("siamedge.benchmarks.speed.variants.Variants.add")
    (tmp_path / "photo.png").write_text("mine")
    assert "photo.png exists" in siamedge.fails("bench", "--plot", "photo.png")


def test_a_backend_that_cannot_run_is_an_error(siamedge, monkeypatch):
    monkeypatch.setattr("siamedge.benchmarks.speed.variants.available_backends", lambda _: [])
    monkeypatch.setattr("siamedge.benchmarks.speed.variants.gpu_present", lambda: False)
    monkeypatch.setattr("siamedge.benchmarks.speed.variants.BUNDLED_MODEL", None)
    assert "no backend is installed" in siamedge.fails("bench")
