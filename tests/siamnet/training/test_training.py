import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from siamedge.cli import main
from siamnet.checkpoint import load_checkpoint
from siamnet.data.sources import Source
from siamnet.training import loop
from siamnet.training.recipe import SHIPPED_RECIPES, Recipe, Schedule, read_recipe


@pytest.fixture
def recipe(clips):
    return Recipe([Source("video", str(clips))], start="random", pairs=24, batch=4, validations=3)


def weights(path):
    return load_checkpoint(path).state_dict()


def test_training_learns_and_keeps_the_best(recipe, clips, tmp_path):
    recipe = replace(recipe, pairs=640, batch=8, validation=[str(clips)], validation_frames=6)
    history = loop.train(recipe, tmp_path, workers=0).history
    assert history == json.loads((tmp_path / loop.HISTORY).read_text())
    assert history[-1]["loss"] < 0.8 * history[0]["loss"]
    score = loop.tracking_score(load_checkpoint(tmp_path / loop.BEST), loop.read_dataset(clips), 6)
    assert score == pytest.approx(max(row["score"] for row in history), abs=0.01)


def test_fine_tuning_that_does_harm_keeps_the_weights_it_started_from(recipe, clips, tmp_path):
    recipe = replace(recipe, start="bundled", validation=[str(clips)], schedule=Schedule(rate=0.3))
    scores = [row["score"] for row in loop.train(recipe, tmp_path, workers=0).history]
    assert scores[0] > 0.6 > max(scores[1:])
    torch.testing.assert_close(weights(tmp_path / loop.BEST), load_checkpoint().state_dict())


def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path):
    loop.train(recipe, tmp_path / "whole", workers=0)

    def die_at_second_validation(line):
        if line.startswith("16 pairs"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.train(recipe, tmp_path / "killed", workers=0, report=die_at_second_validation)
    assert len(loop.train(recipe, tmp_path / "killed", workers=1).history) == 3
    torch.testing.assert_close(
        weights(tmp_path / "killed" / loop.BEST), weights(tmp_path / "whole" / loop.BEST)
    )
    with pytest.raises(ValueError, match=r"other settings \(seed\)"):
        loop.train(replace(recipe, seed=1), tmp_path / "killed")


def test_a_run_saved_before_a_kind_of_pair_existed_resumes(recipe, tmp_path):
    finished = loop.train(recipe, tmp_path, workers=0)
    state = torch.load(tmp_path / loop.STATE)
    run = json.loads(state["run"])
    del run["augment"]["misjudged"]
    torch.save({**state, "run": json.dumps(run)}, tmp_path / loop.STATE)
    assert loop.train(recipe, tmp_path, workers=0) == finished
    with pytest.raises(ValueError, match=r"other settings \(augment\)"):
        loop.train(replace(recipe, augment=replace(recipe.augment, grey=1)), tmp_path)


def test_two_processes_share_the_work(clips, tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text('start = "random"\npairs = 16\nbatch = 2\nvalidations = 1\n')
    torchrun = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    command = [
        "--local-addr=127.0.0.1",
        "-m",
        "siamedge",
        "train",
        path,
        "--data",
        clips,
        "--out",
        tmp_path / "two",
    ]
    done = subprocess.run(
        [sys.executable, "-m", *torchrun, *command],
        cwd=Path(__file__).parents[3],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0 and done.stdout.count("Done") == 1, done.stderr
    state = torch.load(tmp_path / "two" / loop.STATE)
    assert state["progress"]["step"] == 4 and state["progress"]["history"][0]["pairs"] == 16


def test_fine_tuning_starts_from_the_bundled_model_and_respects_what_is_frozen(clips, tmp_path):
    assert main(["train", "--data", str(clips), "--pairs", "96", "--out", str(tmp_path)]) == 0
    before, after = load_checkpoint().state_dict(), weights(tmp_path / loop.BEST)
    for name in ("backbone.conv_stem.weight", "backbone.bn1.running_mean"):
        assert torch.equal(before[name], after[name])
    assert 0 < (before["head.weight"] - after["head.weight"]).abs().max() < 0.01


def test_the_papers_recipe_trains(clips, tmp_path):
    recipe = replace(
        read_recipe("paper"), sources=[Source("video", str(clips))], start="random", pairs=8, batch=4
    )
    loop.train(recipe, tmp_path, workers=0)
    network = load_checkpoint(tmp_path / loop.BEST)
    assert network.settings["learn_every"] == 0 and network.framing.aspect_power == 1


@pytest.mark.parametrize("path", sorted(SHIPPED_RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_recipes_read_the_same_as_windows_saves_them(path, tmp_path):
    (tmp_path / "mine.toml").write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(str(tmp_path / "mine.toml")) == read_recipe(path.stem)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pears = 3", "`pears` is not a setting"),
        ('pairs = "many"', "`pairs` must be of type int"),
        ("pairs = 0", "1 or more"),
        ("pairs = ", "line 1"),
        ("[schedule]\nrate = -1", "`rate`"),
        ("[augment]\ngrey = 15", "`grey`"),
        ('[[sources]]\nformat = "voc"', "path"),
        ('start = "random"\n[[sources]]\nformat = "voc"\npath = "nowhere"', "nowhere"),
        ('start = "bundled"\n[tracking]\nlost = 1\n[[sources]]\nformat = "voc"\npath = "."', "`lost` is not"),
        (
            'start = "bundled"\n[tracking]\nlost_below = "low"\n[[sources]]\nformat = "voc"\npath = "."',
            "lost_below must be",
        ),
        ("[schedule]\nfrozen = [1]", "list of strings"),
        (
            'start = "bundled"\nfamily = "siamfc"\n[[sources]]\nformat = "voc"\npath = "."',
            "`family` is siamfc",
        ),
        (
            'start = "bundled"\nschedule.frozen = ["x"]\n[[sources]]\nformat = "voc"\npath = "."',
            "no parameter",
        ),
        ("", "no sources"),
    ],
)
def test_a_bad_recipe_gets_one_line(text, cause, tmp_path, capsys):
    (tmp_path / "recipe.toml").write_text(text + "\n")
    assert main(["train", str(tmp_path / "recipe.toml"), "--out", str(tmp_path / "run")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not (tmp_path / "run").exists()


def test_a_finished_run_is_never_overwritten(recipe, tmp_path):
    loop.train(replace(recipe, pairs=4), tmp_path, workers=0)
    best = (tmp_path / loop.BEST).read_bytes()
    (tmp_path / loop.STATE).write_bytes(b"")
    with pytest.raises(ValueError, match="damaged"):
        loop.train(recipe, tmp_path)
    (tmp_path / loop.STATE).unlink()
    with pytest.raises(ValueError, match="would replace"):
        loop.train(recipe, tmp_path)
    assert (tmp_path / loop.BEST).read_bytes() == best


def test_a_bad_validation_clip_is_named_before_training(recipe, clips, tmp_path):
    bad = shutil.copytree(clips / "red", tmp_path / "outside")
    (bad / "groundtruth.txt").write_text("900,900,40,40\n" * 8)
    with pytest.raises(ValueError, match="validation clip outside"):
        loop.train(replace(recipe, validation=[str(bad)], pairs=10**9), tmp_path / "run")
    assert not (tmp_path / "run").exists()
