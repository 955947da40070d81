import json
import os
import zlib

import numpy as np
import pytest
import torch

from siamedge import TrackerConfig
from siamedge.cli import main
from siamedge.models.checkpoint import load_checkpoint, save_checkpoint
from siamedge.models.importing import PUBLISHED_NETWORKS
from siamedge.runtime.decoders.siamrpn import SiamRPNDecoder

BY_NAME = {published.title.split()[-1]: published for published in PUBLISHED_NETWORKS}
# What the authors' own code gave for `seeded_weights` on `seeded_crops`, through `sample`.
AUTHORS_OUTPUTS = {
    "AlexNetV1": [83.33617, 82.55219, 82.09111, 82.00122, 82.7364, 81.84572],
    "siamrpn_alex_dwxcorr": [-110.82092, 45.99183, 11.95739, 16.93283, 60.22454, 78.45566],
    "siamrpn_alex_dwxcorr_16gpu": [-142.51956, -6.84446, 29.94101, -113.92027, 77.07651, 225.18436],
    "siamrpn_mobilev2_l234_dwxcorr": [22.24998, -1.27018, -7.69276, 13.97486, 0.03809, -0.29816],
    "siamrpn_r50_l234_dwxcorr": [1850.73181, -631.62897, -149.99365, -828.36743, 1557.12463, 28.51767],
    "siamrpn_r50_l234_dwxcorr_otb": [2006.55798, -473.46597, -556.9776, -242.22676, 2028.15149, 500.47073],
    "siamrpn_r50_l234_dwxcorr_lt": [1689.14502, -529.21906, -1156.62231, 1618.34985, 267.34818, 821.62793],
}


def seeded_weights(name):
    weights = {}
    for key, (_, shape) in BY_NAME[name].wanted_keys().items():
        noise = np.random.default_rng(zlib.crc32(key.encode())).random(tuple(shape), np.float32) - 0.5
        if len(shape) == 4:
            noise *= (12 / noise[0].size) ** 0.5 / (30 if shape[1] == 3 else 1)
        weights[key] = torch.from_numpy(noise + (len(shape) == 1 and key.endswith((".weight", "_var"))))
    return weights


def seeded_crops(search_size):
    random = np.random.default_rng(0)
    return [torch.from_numpy(random.integers(0, 256, (1, s, s, 3), np.uint8)) for s in (127, search_size)]


def sample(maps):
    values = maps.flatten()
    return values[torch.linspace(0, len(values) - 1, 6).long()].tolist()


@pytest.fixture
def saved(tmp_path):
    def save(content, **options):
        torch.save(content, tmp_path / "model.pth", **options)
        return tmp_path / "model.pth"

    return save


@pytest.mark.parametrize("name", BY_NAME)
def test_outputs_are_the_authors(name, saved):
    network = load_checkpoint(saved(seeded_weights(name)))
    with torch.no_grad():
        maps = network(*seeded_crops(network.crop_spec.search_size))
    authors = AUTHORS_OUTPUTS[name]
    assert sample(maps) == pytest.approx(authors, abs=2e-5 * max(map(abs, authors)))
    assert BY_NAME[name].settings.items() <= network.settings.items()
    assert TrackerConfig(**network.settings).lost_threshold > 0


def test_the_long_term_network_is_lost_at_its_authors_score():
    slope, intercept = SiamRPNDecoder.score_calibration
    threshold = BY_NAME["siamrpn_r50_l234_dwxcorr_lt"].settings["lost_threshold"]
    assert torch.sigmoid((torch.tensor(threshold).logit() - intercept) / slope) == pytest.approx(
        0.8, abs=0.02
    )


def test_keys_are_those_of_the_published_files(shared_data):
    ours = [
        {key: list(shape) for key, (_, shape) in published.wanted_keys().items()}
        for published in PUBLISHED_NETWORKS
    ]
    listings = sorted((shared_data / "checkpoint-keys").glob("*.txt"))
    assert listings
    for listing in listings:
        rows = (line.split(" ", 1) for line in listing.read_text().splitlines() if "num_batches" not in line)
        assert {key: json.loads(shape) for key, shape in rows} in ours, listing.name


def test_a_wrapped_file_in_the_old_format_imports_and_can_be_saved_as_ours(saved, tmp_path):
    weights = seeded_weights("AlexNetV1")
    plain = load_checkpoint(saved(weights))
    weights["backbone.conv1.1.num_batches_tracked"] = torch.tensor(7)
    wrapped = {"epoch": 3, "state_dict": {f"module.{key}": tensor for key, tensor in weights.items()}}
    imported = load_checkpoint(saved(wrapped, _use_new_zipfile_serialization=False))
    save_checkpoint(imported, tmp_path / "ours.safetensors")
    ours = load_checkpoint(tmp_path / "ours.safetensors")
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    assert ours.settings == plain.settings


def test_a_partial_checkpoint_is_refused_by_its_keys_and_nothing_is_written(saved, tmp_path, capsys):
    weights = seeded_weights("siamrpn_alex_dwxcorr")
    del weights["rpn_head.loc.head.3.bias"]
    weights |= {"mask_head.weight": torch.zeros(1), "rpn_head.cls.head.3.bias": torch.zeros(6)}
    assert main(["export", str(saved(weights)), "--out", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "missing keys: rpn_head.loc.head.3.bias; unexpected keys: mask_head.weight; " in line
    assert "rpn_head.cls.head.3.bias [6] instead of [10]" in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"fc.weight": torch.zeros(2)}, "no network of .* fc.weight"),
        ({"model": {"fc.weight": torch.zeros(2)}}, "not tensors: model"),
        ([torch.zeros(2)], "no named weights"),
        ({}, "no named weights"),
    ],
)
def test_other_contents_are_refused(saved, content, message):
    with pytest.raises(ValueError, match=message):
        load_checkpoint(saved(content))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_would_run_code_is_refused(saved, tmp_path, zipped):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(ValueError, match=r"would run code .*mkdir"):
        load_checkpoint(saved({"state_dict": MakesAFolder()}, _use_new_zipfile_serialization=zipped))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_a_file_cut_anywhere_is_refused(saved, zipped):
    path = saved({"weight": torch.zeros(50)}, _use_new_zipfile_serialization=zipped)
    whole = path.read_bytes()
    for length in range(0, len(whole), 13):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"not a whole PyTorch file|is refused"):
            load_checkpoint(path)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_training_snapshot_with_numpy_values_imports(tmp_path, zipped):
    weights = seeded_weights("AlexNetV1")
    optimizer = {"param_groups": [{"lr": np.float64(0.005), "steps": np.arange(3)}]}
    snapshot = {"epoch": 3, "state_dict": weights, "optimizer": optimizer}
    torch.save(snapshot, tmp_path / "e3.pth", _use_new_zipfile_serialization=zipped)
    key = "backbone.conv2.0.weight"
    assert torch.equal(load_checkpoint(tmp_path / "e3.pth").state_dict()[key], weights[key])
