from siamedge import Tracker
from siamedge.calib.graph import layers
from siamedge.calib.ranges import load_ranges
from siamedge.calib.running import read_float_graphs
from siamedge.export.graphs import export_model
from siamedge.models.checkpoint import describe, load_checkpoint, save_checkpoint
from siamedge.runtime.config import OLD_NAMES
from siamedge.runtime.model import load_model
from tests.video_support.footage import is_on, panning


def test_a_checkpoint_of_the_first_release_exports_a_model_that_tracks_and_fits_its_ranges(
    first_release, tmp_path
):
    network = load_checkpoint(first_release / "siamnet/default.safetensors")
    assert "window_influence" in network.settings and not network.settings.keys() & OLD_NAMES.keys()
    save_checkpoint(network, tmp_path / "again.safetensors")
    model = export_model(load_checkpoint(tmp_path / "again.safetensors"), tmp_path / "model")
    assert model.spec == load_model(first_release / "runtime/default_model").spec
    ranges = first_release / "calib/ranges.json"
    measured = load_ranges(ranges.read_bytes(), model, ranges)
    for branch, graph in read_float_graphs(model).items():
        convolutions = layers(graph.graph)
        assert measured[branch].errors.keys() <= convolutions.keys()
        assert {convolutions[name].source for name in measured[branch].errors} <= measured[
            branch
        ].peaks.keys()
    frames, boxes = panning(10)
    with Tracker(model.folder, "onnxruntime") as tracker:
        tracker.init(frames[0], boxes[0])
        found, box = [tracker.update(frame) for frame in frames[1:]][-1]
    assert found and is_on(box, boxes[-1])
    network.settings["size_lr"] = 0.123
    assert describe(network).identity != model.spec.identity
