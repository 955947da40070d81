from siamedge.calib.ranges import load_ranges
from siamedge.export.graphs import export_model
from siamedge.models.checkpoint import describe, load_checkpoint, save_checkpoint
from siamedge.runtime.config import OLD_NAMES
from siamedge.runtime.model import load_model


def test_a_checkpoint_of_the_first_release_exports_a_model_that_its_ranges_fit(first_release, tmp_path):
    network = load_checkpoint(first_release / "siamnet/default.safetensors")
    assert "window_influence" in network.settings and not network.settings.keys() & OLD_NAMES.keys()
    save_checkpoint(network, tmp_path / "again.safetensors")
    model = export_model(load_checkpoint(tmp_path / "again.safetensors"), tmp_path / "model")
    assert model.spec == load_model(first_release / "runtime/default_model").spec
    ranges = first_release / "calib/ranges.json"
    assert load_ranges(ranges.read_bytes(), model, ranges).keys() == {"template", "search"}
    network.settings["size_lr"] = 0.123
    assert describe(network).identity != model.spec.identity
