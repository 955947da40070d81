import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest

from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.video import read_frames
from tests.video_support.footage import panning, write_video

EXAMPLE = str(Path(__file__).parents[2] / "examples/gimbal.py")


def test_a_simulated_gimbal_centers_the_target_and_stops_when_it_is_lost():
    world, target = next(read_frames(DEMO_CLIP)), np.add(DEMO_BOX[:2], np.divide(DEMO_BOX[2:], 2))
    aim, commands = target + np.array([-90, 40]), []
    pixels_a_degree = 160 / np.tan(np.radians(30)) * np.pi / 180

    def set_rates(pan, tilt):
        commands.append((pan, tilt))
        aim[:] += np.array([pan, -tilt]) * pixels_a_degree / 30

    def camera():
        for _ in range(45):
            yield cv2.getRectSubPix(world, (320, 240), tuple(aim))
        yield from np.zeros((2, 240, 320, 3), np.uint8)

    runpy.run_path(EXAMPLE)["steer"](camera(), (*(DEMO_BOX[:2] - aim + (160, 120)), *DEMO_BOX[2:]), set_rates)
    assert np.abs(aim - target).max() < 20  # from 90; trackers differ on where a walker's middle is
    assert commands[-3:] == [(0, 0)] * 3


def test_the_script_prints_rates(tmp_path, monkeypatch, capsys):
    frames, boxes = panning(3)
    monkeypatch.setattr(
        "sys.argv", [EXAMPLE, str(write_video(tmp_path / "a.avi", frames)), *map(str, boxes[0])]
    )
    runpy.run_path(EXAMPLE, run_name="__main__")
    first, _, last = capsys.readouterr().out.splitlines()
    assert float(first.split()[1]) > 10 and last == "pan +0.0 tilt +0.0"


def test_the_script_names_a_missing_source(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [EXAMPLE, "missing.mp4", "1", "2", "30", "40"])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(EXAMPLE, run_name="__main__")
    assert "missing.mp4" in capsys.readouterr().err
