"""Nothing leaves the machine. Native libraries open their own sockets, so system calls are what is watched.

Each program runs in an empty network namespace, where an attempt can be seen and cannot succeed.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import cv2
import pytest

from siamedge.cli import COMMANDS
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.backends import available_backends
from siamedge.runtime.model import load_model
from siamedge.runtime.video import read_frames

ROOT = Path(__file__).parents[1]
ISOLATED = ["unshare", "--user", "--map-root-user", "--net"]
BOX = ",".join(map(str, DEMO_BOX))
LINGER = 12  # seconds; ONNX Runtime first tries to upload about 9 after it is imported


class Watched:
    """A Python program and its children, with none of our switches set, nor CI=true, which is another."""

    def __init__(self, folder, program):
        self.home, self._log = folder / "home", folder / "calls"
        self.home.mkdir()
        trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=%network", "--output", self._log]
        self._process = subprocess.Popen(
            [*ISOLATED, *trace, sys.executable, "-c", program],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(self.home), "PYTHONPATH": str(ROOT)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def attempts(self):
        """Once it has ended: its calls on Internet sockets, and on those of the name services."""
        self.errors = self._process.communicate()[1]
        assert self._process.returncode == 0, self.errors
        calls = self._log.read_text().splitlines()
        # Libraries make a socket, and bind it to the loopback, to see whether there is IPv6.
        return [call for call in calls if re.search(r"(connect|send\w*)\(.*(AF_INET|resolve)", call)]

    def traces(self):
        """Files left in the home folder, outside our own cache."""
        files = [path.relative_to(self.home).as_posix() for path in self.home.rglob("*") if path.is_file()]
        return [name for name in files if not name.startswith(".cache/siamedge/")]


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    probe = [*ISOLATED, "strace", "true"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs strace, and the right to make a network namespace")
    return lambda program: Watched(tmp_path_factory.mktemp("watched"), program)


@pytest.fixture(scope="module")
def lingering(watch):
    """Started together, since they mostly wait."""
    tracking = f"""
import os, sys, numpy, runtime
before = dict(os.environ)
for backend in {available_backends(load_model())!r}:
    tracker, frame = runtime.Tracker(backend=backend), numpy.zeros((99, 99, 3), "uint8")
    tracker.init(frame, (9, 9, 30, 30))
    tracker.update(frame)
assert not [name for name in sys.modules if name.split(".")[0] == "torch" or "telemetry" in name]
assert not [name for name in os.environ if "TELEMETRY" in name], "other programs would inherit it"
"""
    programs = {"ours": tracking, "imported first": f"import onnxruntime\n{tracking}"}
    return {name: watch(f"{text}\nimport time; time.sleep({LINGER})") for name, text in programs.items()}


def test_no_backend_calls_out_or_leaves_a_device_id(lingering):
    ours = lingering["ours"]
    assert (ours.attempts(), ours.traces()) == ([], []) and "telemetry" not in ours.errors


def test_an_import_before_ours_is_seen_calling_out_and_gets_a_warning(lingering):
    """This is also the proof that the other tests can fail."""
    theirs = lingering["imported first"]
    attempts = theirs.attempts()
    release = metadata.version(metadata.packages_distributions()["onnxruntime"][0])
    if tuple(map(int, release.split(".")[:2])) < (1, 32):
        pytest.skip("this ONNX Runtime is not known to have telemetry")
    assert attempts and any(name.endswith("deviceid") for name in theirs.traces())
    assert "set ORT_DISABLE_TELEMETRY=1 before importing it" in theirs.errors


def test_no_command_or_child_calls_out_or_leaves_a_device_id(watch, tmp_path):
    """A process too short to upload still writes its device id, so that is what shows a fault in a child."""
    (clip := tmp_path / "clips" / "walker").mkdir(parents=True)
    for index, frame in enumerate(islice(read_frames(DEMO_CLIP), 4)):
        cv2.imwrite(str(clip / f"{index}.jpg"), frame)
    (clip / "groundtruth.txt").write_text(f"{BOX}\n" * 4)
    on_onnxruntime = ["--backend", "onnxruntime"]
    commands = {
        "doctor": [],
        "track": [clip, "--box", BOX, *on_onnxruntime],
        "demo": [],
        "export": ["--out", "model"],
        "calibrate": [clip, "--out", "int8"],
        "build": ["--target", "sm_86"] if find_spec("tensorrt_rtx") else ["--help"],
        "label": [clip, "--box", f"1:{BOX}", "--min-frames", 1, "--out", "labeled", *on_onnxruntime],
        "train": ["--data", clip.parent, "--pairs", 32, "--workers", 1, "--out", "run"],
        "eval": [clip.parent, "--jobs", 2, *on_onnxruntime],
        "bench": ["--frames", 1, "--model", "model", *on_onnxruntime],
    }
    assert commands.keys() == COMMANDS.keys()
    watched = watch(f"""
from siamedge.cli import main
for words in {[[name, *map(str, words)] for name, words in commands.items()]}:
    try:
        status = main(words)
    except SystemExit as stop:
        status = stop.code
    assert not status or words == ["doctor"], words
""")
    assert (watched.attempts(), watched.traces()) == ([], []) and "telemetry" not in watched.errors
