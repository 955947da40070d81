import json
import shutil

import pytest

from siamedge import ModelError, Tracker
from siamedge.runtime.model import BUNDLED_MODEL, load_model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED_MODEL, tmp_path / "model")


def test_a_truncated_or_foreign_half_is_refused(folder):
    graph = (folder / "search.onnx").read_bytes()
    for content in (graph[:1000], graph[:-1] + b"x"):
        (folder / "search.onnx").write_bytes(content)
        with pytest.raises(
            ModelError, match=r"search\.onnx is truncated, altered or from a different export"
        ):
            Tracker(folder)


def with_setting(name, value):
    return lambda manifest: {**manifest, "settings": {**manifest["settings"], name: value}}


def test_whole_numbers_may_be_written_with_a_point(folder):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
    assert Tracker(folder).spec == load_model().spec


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: {**manifest, "format": 99}, "format 99"),
        (lambda manifest: {**manifest, "family": "other"}, "family is 'other'"),
        (lambda manifest: {**manifest, "settings": {}}, "context"),
        (with_setting("lost_below", 22), "lost_below is no longer a setting"),
        (with_setting("lost_threshold", "low"), "lost_threshold must be a finite number"),
        (with_setting("size_lr", float("nan")), "size_lr must be a finite number"),
        (with_setting("lost_bellow", 0.1), "`lost_bellow` is not"),
        (with_setting("border", "maen"), "border must be"),
        (with_setting("window_influence", 1), "window_influence"),
        (with_setting("context", None), "context must be a finite number"),
        (lambda manifest: [], "damaged"),
    ],
)
def test_a_bad_manifest_is_refused(folder, change, cause):
    path = folder / "model.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    with pytest.raises(ModelError, match=cause):
        Tracker(folder)
