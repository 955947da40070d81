import copy
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import pytest
import torch

from siamedge.cli import main
from siamedge.models.checkpoint import load_checkpoint, save_checkpoint
from siamedge.training import loop
from siamedge.training.data.sources import Source
from siamedge.training.recipe import SHIPPED_RECIPES, Recipe, read_recipe
from siamedge.training.run_folder import BEST, HISTORY, LAST, STATE
from tests.siamedge.models.learning import losses_before_and_after


@pytest.fixture
def recipe(clips):
    return Recipe([Source("video", str(clips))], start="random", pairs=24, batch=4, validations=3)


def weights(path):
    return load_checkpoint(path).state_dict()


def test_validation_gives_the_multi_start_score_of_eval(recipe, clips, tmp_path, siamedge):
    recipe = replace(recipe, start="bundled", pairs=4, validations=1, validation=[str(clips)])
    history = loop.train(recipe, tmp_path / "run", workers=0).history
    assert history == json.loads((tmp_path / "run" / HISTORY).read_text())
    siamedge("export", tmp_path / "run" / BEST, "--out", "model")
    words = (
        "--model",
        "model",
        "--backend",
        "onnxruntime",
        "--protocol",
        "multi-start",
        "--jobs",
        1,
        "--json",
    )
    report = json.loads(siamedge("eval", clips, *words))
    assert report["auc"] == pytest.approx(max(row["score"] for row in history), abs=0.003)


def test_training_lowers_the_loss_on_pairs_that_it_never_saw(recipe, tmp_path):
    recipe = replace(recipe, pairs=480, batch=8, validations=1)
    loop.train(recipe, tmp_path, workers=0)
    before, after = losses_before_and_after(recipe, tmp_path / LAST)
    assert after < 0.8 * before


@pytest.mark.parametrize("scores", [(0.7, 0.2, 0.7, 0.6), (0.1, 0.2, 0.7, 0.6), (0.1, 0.2, 0.3, 0.4)])
def test_the_first_weights_with_the_top_score_are_kept_even_the_starting_ones(
    recipe, clips, tmp_path, monkeypatch, scores
):
    scored = []

    def scripted_score(network, sequences, frames):
        if frames != recipe.validation_frames:
            return 0.0
        scored.append(copy.deepcopy(network.state_dict()))
        return scores[len(scored) - 1]

    monkeypatch.setattr(loop, "tracking_score", scripted_score)
    loop.train(replace(recipe, start="bundled", validation=[str(clips)], pairs=12), tmp_path, workers=0)
    torch.testing.assert_close(scored[0], load_checkpoint().state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(weights(tmp_path / BEST), scored[scores.index(max(scores))], rtol=0, atol=0)


def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path, monkeypatch):
    loop.train(recipe, tmp_path / "whole", workers=0)

    def die_at_second_validation(line, *_):
        if line.startswith("16 pairs"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr(loop._log, "info", die_at_second_validation)
        loop.train(recipe, tmp_path / "killed", workers=0)
    assert len(loop.train(recipe, tmp_path / "killed", workers=1).history) == 3
    torch.testing.assert_close(weights(tmp_path / "killed" / BEST), weights(tmp_path / "whole" / BEST))
    with pytest.raises(ValueError, match=r"other settings \(seed\)"):
        loop.train(replace(recipe, seed=1), tmp_path / "killed")


def test_a_run_saved_with_fewer_keys_and_older_names_resumes(recipe, tmp_path):
    finished = loop.train(recipe, tmp_path, workers=0)
    state = torch.load(tmp_path / STATE)
    run = json.loads(state["run"])
    del run["augment"]["misjudged"], run["distilled"], run["sources"][0]["max_gap"]
    run["schedule"]["rate"], run["augment"]["grey"] = run["schedule"].pop("lr"), run["augment"].pop("gray")
    torch.save({**state, "run": json.dumps(run)}, tmp_path / STATE)
    assert loop.train(recipe, tmp_path, workers=0) == finished
    with pytest.raises(ValueError, match=r"other settings \(augment\)"):
        loop.train(replace(recipe, augment=replace(recipe.augment, gray=1)), tmp_path)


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
    state = torch.load(tmp_path / "two" / STATE)
    assert state["progress"]["step"] == 4 and state["progress"]["history"][0]["pairs"] == 16


def test_fine_tuning_starts_from_the_bundled_model_and_respects_what_is_frozen(clips, tmp_path):
    assert main(["train", "--data", str(clips), "--pairs", "96", "--out", str(tmp_path)]) == 0
    before, after = load_checkpoint().state_dict(), weights(tmp_path / BEST)
    for name in ("backbone.conv_stem.weight", "backbone.bn1.running_mean"):
        assert torch.equal(before[name], after[name])
    assert 0 < (before["head.weight"] - after["head.weight"]).abs().max() < 0.01


def test_the_papers_recipe_trains(clips, tmp_path):
    recipe = replace(
        read_recipe("paper"), sources=[Source("video", str(clips))], start="random", pairs=8, batch=4
    )
    loop.train(recipe, tmp_path, workers=0)
    network = load_checkpoint(tmp_path / BEST)
    assert network.settings["template_interval"] == 0 and network.crop_spec.aspect_power == 1


@pytest.mark.parametrize("path", sorted(SHIPPED_RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_recipes_read_the_same_as_windows_saves_them(path, tmp_path):
    (tmp_path / "mine.toml").write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(str(tmp_path / "mine.toml")) == read_recipe(path.stem)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pears = 3", "`pears` is not a setting"),
        ('pairs = "many"', "`pairs`: Input should be a valid integer"),
        ("pairs = 0", "greater than 0"),
        ("pairs = ", "line 1"),
        ("[schedule]\nlr = -1", "`schedule.lr`"),
        ("[augment]\ngray = 15", "`gray`"),
        ('[[sources]]\nformat = "voc"', "path"),
        ('start = "random"\n[[sources]]\nformat = "voc"\npath = "nowhere"', "nowhere"),
        ('start = "bundled"\n[tracking]\nlost = 1\n[[sources]]\nformat = "voc"\npath = "."', "`lost` is not"),
        (
            'start = "bundled"\n[tracking]\nlost_threshold = "low"\n[[sources]]\nformat = "voc"\npath = "."',
            "lost_threshold must be",
        ),
        ("[schedule]\nfrozen = [1]", "valid string"),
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
    best = (tmp_path / BEST).read_bytes()
    (tmp_path / STATE).write_bytes(b"")
    with pytest.raises(ValueError, match="damaged"):
        loop.train(recipe, tmp_path)
    (tmp_path / STATE).unlink()
    with pytest.raises(ValueError, match="would replace"):
        loop.train(replace(recipe, pairs=4), tmp_path)
    assert (tmp_path / BEST).read_bytes() == best


@pytest.mark.parametrize("name", [HISTORY, BEST, LAST, STATE])
def test_a_foreign_file_is_refused_before_any_decoding(recipe, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match=f"{name} .*--overwrite"):
        loop.train(recipe, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("changed", ["training data", "validation data", "starting weights"])
def test_a_finished_run_is_not_passed_off_as_one_on_new_data(clips, siamedge, tmp_path, caplog, changed):
    for name in ("training data", "validation data"):
        shutil.copytree(clips / "red", tmp_path / name / "red")
    save_checkpoint(network := load_checkpoint(), tmp_path / "start.safetensors")
    Path("recipe.toml").write_text(
        'start = "start.safetensors"\npairs = 2\nbatch = 2\nvalidation_frames = 2\n'
    )
    command = (
        "train",
        "recipe.toml",
        "--data",
        "training data",
        "--validate",
        "validation data",
        "--out",
        "run",
    )
    siamedge(*command)
    shutil.rmtree(tmp_path / "cache")
    siamedge(*command)
    assert "already finished" in caplog.text
    if changed == "starting weights":
        next(network.parameters()).data += 0.01
        save_checkpoint(network, tmp_path / "start.safetensors")
    else:
        shutil.copytree(clips / "blue", tmp_path / changed / "blue")
    assert f"the {changed} changed" in siamedge.fails(*command, after_progress=True)
    caplog.clear()
    siamedge(*command, "--overwrite")
    assert "2 pairs" in caplog.text


def test_a_copied_run_goes_on_unless_its_files_were_changed(recipe, tmp_path):
    recipe = replace(recipe, pairs=4)
    finished = loop.train(recipe, tmp_path / "run", workers=0)
    copied = shutil.copytree(tmp_path / "run", tmp_path / "copy", copy_function=shutil.copyfile)
    assert loop.train(recipe, copied, workers=0) == finished
    (copied / HISTORY).write_text("mine")
    with pytest.raises(ValueError, match=r"history\.json has been changed"):
        loop.train(recipe, copied)
    assert loop.train(recipe, copied, workers=0, overwrite=True) == finished
    (copied / BEST).unlink()
    with pytest.raises(ValueError, match=r"best\.safetensors is missing"):
        loop.train(recipe, copied)
    with pytest.raises(ValueError, match=r"last\.safetensors is an input"):
        loop.train(replace(recipe, start=str(copied / LAST)), copied, overwrite=True)


def test_a_run_of_the_first_release_goes_on_with_its_best_scored_again(recipe, clips, tmp_path):
    recipe = replace(recipe, pairs=4, validation=[str(clips / "red")], validation_frames=2)
    finished = loop.train(recipe, tmp_path / "run", workers=0)
    old = shutil.copytree(tmp_path / "run", tmp_path / "old", copy_function=shutil.copyfile)
    state = torch.load(old / STATE)
    del state["files"], state["ingredients"], state["progress"]["best_score"]
    torch.save(state, old / STATE)
    assert loop.train(recipe, old, workers=0).best_score == pytest.approx(finished.best_score, abs=0.03)


def test_training_leaves_the_callers_generator_and_threads_alone(recipe, tmp_path):
    generator, threads = torch.get_rng_state(), cv2.getNumThreads()
    loop.train(replace(recipe, pairs=4), tmp_path, workers=0)
    assert torch.equal(torch.get_rng_state(), generator) and cv2.getNumThreads() == threads


def test_a_network_table_rebuilds_the_start_from_the_tensors_that_fit(recipe, tmp_path):
    options = {"tower": load_checkpoint().options["tower"] + 1, "embedding": 4}
    recipe = replace(
        recipe, start="bundled", network=options, distilled=["neck_norm"], pairs=4, validations=1
    )
    loop.train(recipe, tmp_path, workers=0)
    network = load_checkpoint(tmp_path / LAST)
    assert options.items() <= network.options.items()
    torch.testing.assert_close(network.neck.weight, load_checkpoint().neck.weight, rtol=0, atol=0.01)


@pytest.mark.parametrize(
    "url",
    ["rtsp://bob:secret@127.0.0.1:9/x", "rtsp:/bob:secret@127.0.0.1:9", "http://127.0.0.1:9/?pw=secret"],
)
def test_a_password_is_not_echoed(siamedge, clips, url):
    Path("recipe.toml").write_text(f'[[sources]]\nformat = "yolo"\npath = "."\nlabels = "{url}"\n')
    for words in (["--data", url], ["--data", clips, "--validate", url], [url], ["recipe.toml"]):
        error = siamedge.fails("train", *words, "--out", "run")
        assert "received a URL" in error and "secret" not in error


def test_a_bad_validation_clip_is_named_before_training(recipe, clips, tmp_path):
    bad = shutil.copytree(clips / "red", tmp_path / "outside")
    (bad / "groundtruth.txt").write_text("900,900,40,40\n" * 8)
    with pytest.raises(ValueError, match="validation clip outside"):
        loop.train(replace(recipe, validation=[str(bad)], pairs=10**9), tmp_path / "run")
    assert not (tmp_path / "run").exists()
