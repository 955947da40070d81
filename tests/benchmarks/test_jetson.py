"""The boards are made up from the formats that their tools print."""

import pytest

from siamedge.benchmarks.jetson import Reading, find_jetson, parse_tegrastats


@pytest.mark.parametrize(
    ("line", "reading"),
    [
        ("GR3D_FREQ 10%@1300 PMIC@100C gpu@47.6C cv0@-256C VDD_IN 5139mW/4000mW", (10, 1300, 47.6, 5.139)),
        (
            "GR3D_FREQ 0%@[305,305] tj@51C VDD_GPU_SOC 5000mW VDD_CPU_CV 1000mW VIN_SYS_5V0 2000mW/1mW",
            (0, 305, 51, 8),
        ),
        ("GR3D_FREQ @[1000,1000,1000] VDD_GPU 3mW/3mW/3mW VIN 20000mW/2mW/3mW", (None, 1000, None, 20)),
        ("GR3D_FREQ 7% VDD_GPU_SOC 5139mW/5139mW", (7, None, None, None)),
    ],
)
def test_tegrastats_lines(line, reading):
    assert parse_tegrastats(line) == Reading(*reading)


@pytest.fixture
def put(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def put(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n" if name.startswith("bin/") else text)
        (tmp_path / name).chmod(0o755)

    return put


def test_missing_readings_stay_missing(put, tmp_path):
    assert find_jetson(tmp_path) is None
    put("etc/nv_tegra_release", "")
    jetson = find_jetson(tmp_path)
    assert set(jetson.describe().values()) == set(jetson.measure(lambda: None, 0.01).values()) == {None}


def test_a_board_is_described_without_root(put, tmp_path):
    put("proc/device-tree/model", "NVIDIA Jetson Orin Nano\0")
    put("etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, GCID: 1")
    put("bin/nvpmodel", "echo 'NV Power Mode: 15W'; echo 0")
    put("bin/jetson_clocks", "echo 'Error: Run this script as a root user'; exit 1")
    put("sys/class/devfreq/17000000.gpu/min_freq", "306000000\n")
    put("sys/class/devfreq/17000000.gpu/max_freq", "624750000\n")
    facts = ["NVIDIA Jetson Orin Nano", "36.4.3", "6.2", "15W", False]
    assert list(find_jetson(tmp_path).describe().values()) == facts


def test_power_and_each_sign_of_throttling(put, tmp_path, monkeypatch):
    put("etc/nv_tegra_release", "")
    put("bin/jetson_clocks", "echo 'GPU MinFreq=1300000000 MaxFreq=1300000000 CurrentFreq=1300000000'")
    lines = "echo 'GR3D_FREQ 90%@1300 tj@90C VDD_IN 9000mW'; echo 'GR3D_FREQ 90%@600 tj@99C VDD_IN 11000mW'"
    put("bin/tegrastats", f"{lines}; : > '{tmp_path}/printed'")
    clock = iter([0, 0, 0.5, 1.0, 1.5, 2.0])
    monkeypatch.setattr("siamedge.benchmarks.jetson.time.perf_counter", lambda: next(clock, 2.0))

    def step():
        put("sys/class/hwmon/hwmon3/oc3_event_cnt", "4\n")
        while not (tmp_path / "printed").exists():
            pass

    result = find_jetson(tmp_path).measure(step, 2)
    assert (result["watts"], result["celsius"], result["frames_per_joule"]) == (10, 99, 0.2)
    signs = ["4 over-current events", "it reached 99 C", "the locked GPU clock fell from 1300 to 600 MHz"]
    assert result["throttling"] == signs
