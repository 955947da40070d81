import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from siamedge.outputs import Outputs


@pytest.fixture(autouse=True, params=["attributes", "no attributes"])
def file_system(request, monkeypatch, tmp_path):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "as on an SD card's FAT")

    if request.param == "no attributes":
        monkeypatch.setattr(os, "setxattr", unsupported, raising=False)
    monkeypatch.chdir(tmp_path)


def write(name, text="ours", command="track", made_from=("clip",), **options):
    with Outputs(command, map(Path, made_from), **options).writing(Path(name)) as scratch:
        scratch.write_text(text)
    return Path(name)


def edit_unnoticed(path):
    status = write(path).stat()
    path.write_text("mine")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        (lambda path: path.write_text("mine"), "exists, with no record"),
        (edit_unnoticed, "has been changed"),
        (lambda path: write(path, command="demo"), "was written by `siamedge demo`"),
        (lambda path: write(path, made_from=["other"]), "was written by `siamedge track` from other input"),
    ],
)
def test_anything_but_this_jobs_unchanged_file_needs_overwrite(prepare, cause):
    prepare(path := Path("out"))
    before = path.read_text()
    with pytest.raises(ValueError, match=f"^out {cause}.*--overwrite"):
        write(path, "new")
    assert path.read_text() == before
    assert write(path, "new", overwrite=True).read_text() == "new"
    assert write(path, "newer").read_text() == "newer"


def test_a_project_may_move_but_a_relative_name_is_not_the_same_input_everywhere(monkeypatch):
    write("project/out", made_from=["project/clip"])
    with pytest.raises(ValueError, match="other input"):
        write("project/out", made_from=["clip"])
    monkeypatch.chdir(Path("project").rename("moved"))
    assert write("out", "new", made_from=["clip"]).read_text() == "new"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_written_under_any_name(link):
    link(write("input"), "alias")
    with pytest.raises(ValueError, match="alias is an input"):
        write("alias", "new", inputs=[Path("input")], overwrite=True)


def test_a_link_stays_and_its_target_is_what_is_judged():
    Path("link").symlink_to("disk/out")
    for text in ("first", "second"):
        write("link", text)
    assert Path("link").is_symlink() and Path("disk/out").read_text() == "second"
    with pytest.raises(ValueError, match="one file"):
        Outputs("track").check(Path("link"), Path("disk/out"))
    Path("loop").symlink_to("loop")
    with pytest.raises(OSError, match="loop cannot be written"):
        write("loop")


def test_a_pipe_is_written_to_and_an_empty_file_replaced():
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as reader:
        received = reader.submit(Path("pipe").read_text)
        assert write("pipe").is_fifo() and received.result() == "ours"
    Path("empty").touch(0o600)
    assert write("empty").read_text() == "ours" and Path("empty").stat().st_mode & 0o777 == 0o600


def test_a_file_that_appears_during_the_work_is_kept():
    with pytest.raises(ValueError, match="out exists"), Outputs("track").writing(Path("out")) as scratch:
        scratch.write_text("ours")
        Path("out").write_text("mine")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_a_growing_file_is_ours_at_every_step_and_spares_a_linked_backup():
    outputs, path = Outputs("track"), write("out", made_from=[])
    os.link(path, "backup")
    with outputs.growing(path) as note, path.open("w") as stream:
        for row in "ab":
            print(row, file=stream, flush=True)
            assert not outputs.wrote(path)
            note()
            assert outputs.wrote(path)
    assert outputs.wrote(path) and Path("backup").read_text() == "ours"


def test_a_folder_is_filled_in_place_and_all_or_nothing(monkeypatch):
    def fill(text):
        with Outputs("export").filling(Path()) as scratch:
            for name in "ab":
                (scratch / name).write_text(text)

    def interrupted_move(source, destination, move=shutil.move):
        if source.parts[-2:] == ("new", "b"):
            raise KeyboardInterrupt
        move(source, destination)

    inode = Path.cwd().stat().st_ino
    fill("first")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", interrupted_move)
        fill("second")
    assert [Path(name).read_text() for name in "ab"] == ["first", "first"]
    fill("third")
    assert Path("b").read_text() == "third" and Path.cwd().stat().st_ino == inode
