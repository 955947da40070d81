import json
import pickle
import shutil
from dataclasses import fields, replace

import numpy as np
import pytest

from siamedge import Tracker, TrackerConfig
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP, DEMO_LAST_BOX
from siamedge.runtime.config import OLD_NAMES, migrate
from siamedge.runtime.model import BUNDLED_MODEL
from siamedge.runtime.video import read_frames
from tests.video_support.footage import is_on


def test_only_named_settings_override_the_models_even_if_named_at_their_default(tmp_path):
    path = shutil.copytree(BUNDLED_MODEL, tmp_path / "model") / "model.json"
    manifest = json.loads(path.read_text())
    manifest["settings"] |= {"size_lr": 0.9, "template_lr": 0.9}
    path.write_text(json.dumps(manifest))
    stored, default = Tracker(path.parent, "onnxruntime").config, TrackerConfig().size_lr
    config = pickle.loads(pickle.dumps(TrackerConfig(size_lr=default)))
    assert stored.size_lr == stored.template_lr == 0.9
    assert Tracker(path.parent, "onnxruntime", config=config).config == replace(stored, size_lr=default)
    assert Tracker(backend="onnxruntime", config=stored).config == stored


def test_text_is_parsed_to_each_settings_type():
    parsed = TrackerConfig.parse(["template_interval=3", "size_lr = 1", "border=mean", "whole_pixels=true"])
    expected = {"border": "mean", "size_lr": 1.0, "template_interval": 3, "whole_pixels": True}
    assert repr(parsed.overrides()) == repr(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size_lr", "name=value"),
        ("size_lr=fast", "finite number"),
        ("size_lr=nan", "finite number"),
        ("size_lr=-1", "0 or more"),
        ("window_influence=1", "from 0 to"),
        ("template_interval=1.5", "whole number"),
        ("border=maen", "'edge' or 'mean'"),
        ("scales=4", "odd"),
        ("scales=5", "no effect on a model of the anchorfree family"),
        ("size_rate=0.5", "it is now size_lr"),
        ("probation=3", "`probation` is not a tracking setting"),
        ("confirm_frames=0", "1 or more"),
        ("sighs=1", "`sighs` is not a tracking setting"),
    ],
)
def test_a_bad_setting_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        Tracker(backend="onnxruntime", config=TrackerConfig.parse([text]))


@pytest.mark.parametrize(
    ("stored", "migrated"),
    [
        ({"size_rate": 0.2}, {"size_lr": 0.2}),
        ({"size_lr": 0.1, "size_rate": 0.2}, {"size_lr": 0.1}),
        ({"trail_frames": 20, "colour_weight": 1, "probation": 3, "lost_below": 0.3, "gone_below": 0}, {}),
        ({"lost_below": 0, "gone_below": 0}, {"lost_threshold": 0}),
        ({"lost_below": 0, "gone_below": 0, "lost_threshold": 0.2}, {"lost_threshold": 0.2}),
        ({"lost_below": 0, "gone_below": 0, "whole_pixels": True}, {"whole_pixels": True}),
        (
            {"lost_below": 0.8, "whole_pixels": True},
            {"lost_threshold": 0.654, "found_threshold": 0.654, "whole_pixels": True},
        ),
    ],
    ids=["renamed", "new name wins", "retired", "never lost", "new threshold wins", "imported", "long-term"],
)
def test_migration(stored, migrated):
    assert migrate(stored) == migrated == migrate(migrated)


def test_no_old_name_hides_a_setting_of_today():
    assert not OLD_NAMES.keys() & {setting.name for setting in fields(TrackerConfig)}


def test_a_folder_of_the_first_release_keeps_its_settings_and_tracks(first_release, tmp_path):
    path = shutil.copytree(first_release / "runtime/default_model", tmp_path / "model") / "model.json"
    manifest = json.loads(path.read_text())
    assert {"centre_weight", "learn_every"} <= manifest["settings"].keys()
    manifest["settings"] |= {"centre_weight": 0.31, "learn_every": 7}
    path.write_text(json.dumps(manifest))
    frames = read_frames(DEMO_CLIP)
    with Tracker(path.parent, "onnxruntime") as tracker:
        assert (tracker.config.window_influence, tracker.config.template_interval) == (0.31, 7)
        tracker.init(next(frames), DEMO_BOX)
        found, box = [tracker.update(frame) for frame in frames][-1]
        assert found and is_on(box, DEMO_LAST_BOX)
        assert not [tracker.update(np.zeros((576, 768, 3), np.uint8))[0] for _ in range(3)][-1]
