import contextlib
from pathlib import Path

import pytest

from siamedge.models.checkpoint import load_checkpoint
from siamedge.outputs import Outputs
from siamedge.training.run_folder import RunFolder


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(Outputs, "writing", lambda *_: contextlib.nullcontext(Path("/dev/full")))
    with pytest.raises(OSError, match=r"the disk that holds .* is full"):
        RunFolder(tmp_path, {}, [], False).save_state(load_checkpoint(), {})
