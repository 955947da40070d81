import logging
import os
import subprocess
import sys
from importlib import metadata

import pytest

from siamedge.cli import COMMANDS, main, options
from siamedge.datasets.demo import DEMO_CLIP
from siamedge.runtime import backends


@pytest.mark.parametrize(
    "words",
    [
        ["track", "video.mp4", "--show", "rtsp://user:secret@127.0.0.1/live"],
        ["track", "video.mp4", "--backend", "rtsp://user:secret@127.0.0.1/live"],
        ["rtsp://user:secret@127.0.0.1/live"],
        ["demo", "user:secret"],
    ],
)
def test_refused_words_do_not_show_a_password(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    (line,) = capsys.readouterr().err.splitlines()
    assert "secret" not in line


@pytest.mark.parametrize(
    ("word", "shown"), [("--treads=2", "--treads=2"), ("--url=me:secret@x", "--url=...")]
)
def test_a_mistyped_option_is_named(word, shown, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["demo", word])
    assert f"arguments: {shown} " in capsys.readouterr().err


def test_the_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"siamedge {metadata.version('siamedge')}\n"


@pytest.mark.parametrize("words", [["--verbose", "demo"], ["demo", "--verbose"], ["demo"]])
def test_only_verbose_shows_tracebacks_and_tensorrts_log_and_never_a_password(words, capsys, monkeypatch):
    def fail(_):
        logging.getLogger("siamedge.runtime.cuda.library").debug("TensorRT: tactic")
        raise ValueError("cannot open rtsp://user:secret@127.0.0.1/live")

    monkeypatch.setattr("siamedge.cli.commands.demo.run", fail)
    assert main(words) == 1
    error = capsys.readouterr().err
    assert ("Traceback" in error) == ("tactic" in error) == ("--verbose" in words) and "secret" not in error


def test_help_loads_no_heavy_library():
    program = f"""
import sys
from siamedge.cli import main
for command in {list(COMMANDS)}:
    try:
        main([command, "--help"])
    except SystemExit:
        pass
sys.exit(" ".join({{"numpy", "cv2", "torch", "onnx"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.count("usage:") == len(COMMANDS)


@pytest.mark.parametrize(
    ("library", "words", "extra"),
    [
        ("torch", ["export", "--out", "model"], "train"),
        ("torch", ["train", "--out", "run"], "train"),
        ("cv2", ["demo"], "cpu"),
    ],
)
def test_a_missing_extra_gets_the_command_that_installs_it(library, words, extra, tmp_path):
    program = (
        f"import sys; sys.modules[{library!r}] = None; from siamedge.cli import main; sys.exit(main({words}))"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.endswith(f'pip install ".[{extra}]"')


def test_a_damaged_video_gets_one_line_and_none_from_ffmpeg(tmp_path):
    (tmp_path / "noise.mp4").write_bytes(bytes(range(256)))
    command = [sys.executable, "-m", "siamedge", "track", tmp_path / "noise.mp4", "--box", "1,1,9,9"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENCV_")}
    (line,) = subprocess.run(command, env=environment, capture_output=True, text=True).stderr.splitlines()
    assert "cannot be decoded" in line


def test_a_reader_that_stops_early_is_no_error():
    command = [sys.executable, "-m", "siamedge", "track", DEMO_CLIP, "--box", "669,257,45,114"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141


def test_every_backend_can_be_named():
    assert set(options.BACKENDS) == {"auto", *backends.BACKENDS}
