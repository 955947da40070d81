import json
import shutil
from pathlib import Path

import pytest

from siamedge.models.checkpoint import BUNDLED_CHECKPOINT, load_checkpoint, save_checkpoint
from siamedge.runtime.model import load_model


@pytest.fixture(autouse=True)
def quick_graphs(monkeypatch):
    monkeypatch.setattr("siamedge.export.graphs._graph", lambda *arguments: arguments[-1].identity.encode())


def test_the_working_directory_is_filled_and_not_replaced(siamedge, tmp_path):
    Path("lost+found").mkdir()
    shutil.copy(BUNDLED_CHECKPOINT, "best.safetensors")
    for _ in range(2):
        siamedge("export", "best.safetensors", "--out", ".")
    assert Path().samefile(tmp_path) and load_model(".").read("search.onnx")
    assert Path("lost+found").is_dir() and Path("best.safetensors").is_file()


def test_a_model_of_other_weights_or_with_edited_settings_is_kept(siamedge):
    network = load_checkpoint()
    next(network.parameters()).data += 1
    save_checkpoint(network, Path("tuned.safetensors"))
    siamedge("export", "tuned.safetensors", "--out", "model")
    tuned = load_model("model").spec
    assert not Path("model/LICENSE-WEIGHTS").exists()
    assert "model.json was written by `siamedge export` from other" in siamedge.fails(
        "export", "--out", "model"
    )
    assert "written by `siamedge export`" in siamedge.fails("calibrate", "--out", "model")
    assert load_model("model").spec == tuned

    siamedge("export", "--out", "model", "--overwrite")
    assert "non-commercial" in Path("model/LICENSE-WEIGHTS").read_text()
    manifest = json.loads(Path("model/model.json").read_text())
    manifest["settings"]["context"] += 0.1
    Path("model/model.json").write_text(json.dumps(manifest))
    assert "model.json has been changed" in siamedge.fails("export", "--out", "model")
