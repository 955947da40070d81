from dataclasses import replace

import pytest

from siamedge.training.recipe import read_recipe


def test_recipes_of_the_first_release_are_migrated(first_release):
    recipe = read_recipe(str(first_release / "siamnet/recipes/paper.toml"))
    assert (recipe.schedule.lr, recipe.augment.gray, recipe.tracking["template_interval"]) == (1e-2, 0, 0)


def test_a_recipe_changes_only_what_it_names_in_the_one_that_it_extends(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "stage3"\nseed = 9\n[schedule]\nrate = 0.5')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\nnetwork = {}\nsource_weights.MOT16 = 77')
    base = read_recipe("stage3")
    sources = [replace(one, weight=77) if one.path == "MOT16" else one for one in base.sources]
    expected = replace(base, seed=9, network={}, sources=sources, schedule=replace(base.schedule, lr=0.5))
    assert read_recipe(str(tmp_path / "mine.toml")) == expected != base


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "stage1"\nsource_weights.nowhere = 1', "sources' paths"),
        ("[augment]\ngreen = 1", "`augment.green` is not a setting"),
        ('[[sources]]\nformat = "voc"\npath = "."\nwait = 1', "`sources.0.wait` is not a setting"),
    ],
)
def test_a_bad_recipe_is_refused(text, cause, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_recipe(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    "text",
    [
        "batch = 100000",
        "validations = 10000000000",
        "schedule.lr = inf",
        "network.width = 1000000",
        "tracking.lost_threshold = 22",
        "tracking.lost_below = 22",
        'sources = [{format = "voc", path = ".", frames_per_clip = 0}]',
    ],
)
def test_a_setting_past_its_limit_is_refused_by_name(text, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ValueError, match=text.split()[-3].split(".")[-1]):
        read_recipe(str(tmp_path / "mine.toml"))
