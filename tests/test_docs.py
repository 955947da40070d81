"""Run the commands and code that the manual shows, page by page, in a folder with the files that they name."""

import re
import runpy
import shlex
import shutil
import sys
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import cv2
import pytest

from siamedge.cli import parse
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.video import read_frames

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a GPU, a camera, or files that are not ours to ship, so only their arguments are checked.
CANNOT_RUN = re.compile(
    r"build(?!.*--target)|engines/|track 0|nvargus|torchrun|peers/|sequences"
    r"|from_scratch|finished/|\.pth|train \w|bench$"
)
# These change the machine. Any other program in an example fails the test until `run_line` knows it.
SETUP = {"sudo", "make", ".", "pip", "python3"}
SHORTER = {"train": ["--pairs", "32"]}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root, frames = tmp_path_factory.mktemp("manual"), list(islice(read_frames(DEMO_CLIP), 4))
    writer = cv2.VideoWriter(str(root / "video.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 10, (768, 576))
    for frame in frames:
        writer.write(frame)
    writer.release()
    for name in ("clips/walker", "other_clips/walker"):
        (root / name).mkdir(parents=True)
        shutil.copy(root / "video.mp4", root / name)
        (root / name / "groundtruth.txt").write_text((",".join(map(str, DEMO_BOX)) + "\n") * len(frames))
    for name in ("images", "labels"):
        (root / "stills" / name).mkdir(parents=True)
    cv2.imwrite(str(root / "stills" / "images" / "walker.jpg"), frames[0])
    (root / "stills" / "labels" / "walker.txt").write_text("0 0.9 0.545 0.06 0.2\n")
    return root


def run_line(line, siamedge, monkeypatch):
    words = shlex.split(line.partition(" > ")[0], comments=True)
    runnable = not CANNOT_RUN.search(" ".join(words))
    if words[:1] == ["siamedge"] or words[:1] == ["torchrun"]:
        words = words[words.index("siamedge") + 1 :]
        parse(words)
        if runnable:
            siamedge(*words, *SHORTER.get(words[0], []))
    elif words[:2] != ["python", "-m"]:
        assert not words or words[0] in SETUP, f"nothing checks this line: {line}"
    elif not runnable:
        assert find_spec(words[2])
    else:
        monkeypatch.setattr(sys, "argv", words[2:])
        monkeypatch.delitem(sys.modules, words[2], raising=False)
        runpy.run_module(words[2], run_name="__main__")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_examples_run(page, files, siamedge, monkeypatch, tmp_path):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "toml":
            Path("recipe.toml").write_text(text)
            siamedge("train", "recipe.toml", "--out", "from_recipe", *SHORTER["train"])
        elif language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                run_line(line, siamedge, monkeypatch)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
