import re

import pytest
import torch
from safetensors.torch import save_file

from siamedge.models.families import build_network
from siamedge.models.siamrpn.backbones import ResNet50


def test_imagenet_weights_see_normalized_rgb(tmp_path, monkeypatch):
    torch.manual_seed(0)
    backbone = ResNet50(1).eval()
    weights = {
        name: (tensor[:, :, :1, :1] if "downsample.0" in name else tensor).clone().contiguous()
        for name, tensor in backbone.state_dict().items()
    }
    save_file(weights, tmp_path / "imagenet.safetensors")
    monkeypatch.setattr(
        "huggingface_hub.try_to_load_from_cache", lambda *_: f"{tmp_path}/imagenet.safetensors"
    )
    bgr = torch.rand(1, 3, 31, 31) * 255
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    stem = backbone.bn1(backbone.conv1((bgr.flip(1) / 255 - mean) / deviation))

    backbone.load_imagenet()
    torch.testing.assert_close(backbone.bn1(backbone.conv1(bgr)), stem, atol=1e-4, rtol=0)
    features = torch.rand(1, 512, 5, 5)
    shortcut = torch.conv2d(features, weights["layer3.0.downsample.0.weight"])
    torch.testing.assert_close(backbone.layer3[0].downsample[0](features), shortcut)


@pytest.mark.parametrize("backbone", ["resnet50", "mobilenetv2", "alexnet"])
def test_imagenet_weights_that_do_not_exist_are_not_faked(backbone):
    with pytest.raises(ValueError, match='start = "random"'):
        build_network("siamrpn", {"backbone": backbone, "width": 0.1}).load_imagenet()


@pytest.mark.parametrize("options", [{"backbone": "vgg"}, {"width": 0}, {"search_size": 256}, {"necks": [8]}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"received .*{re.escape(str(*options.values()))}"):
        build_network("siamrpn", options)
