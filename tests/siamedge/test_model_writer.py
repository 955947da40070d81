import json
import shutil

import pytest

from siamedge.model_writer import save_model
from siamedge.outputs import Outputs
from siamedge.runtime.model import BUNDLED_MODEL, load_model


def test_a_failed_write_leaves_the_model(tmp_path):
    model = save_model(tmp_path / "model", load_model().spec, {"search.onnx": b"old"})
    with pytest.raises(OSError):
        save_model(model.folder, model.spec, {"search.onnx": b"new", "no/such/folder": b""})
    assert load_model(model.folder).read("search.onnx") == b"old"
    assert sorted(tmp_path.rglob("*")) == [model.folder, *model.paths]


def test_only_the_old_models_own_files_go(tmp_path):
    folder = shutil.copytree(BUNDLED_MODEL, tmp_path / "model")
    spec, others = load_model().spec, [folder / "notes.txt", tmp_path / "outside"]
    for path in others:
        path.write_text("mine")
    manifest = json.loads((folder / "model.json").read_text())
    manifest["files"]["../outside"] = ""
    (folder / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match=r"model\.json exists"):
        save_model(folder, spec, {})
    save_model(folder, spec, {"search.onnx": b"new"}, Outputs("export", overwrite=True))
    assert [path.read_text() for path in others] == ["mine", "mine"]
    assert load_model(folder).read("search.onnx") == b"new" and not (folder / "template.onnx").exists()
