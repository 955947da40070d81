import huggingface_hub
import torch
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers
from safetensors.torch import save_file

from siamedge.models.pretrained import imagenet_weights


def test_a_download_says_nothing_of_the_user_and_happens_once(tmp_path, monkeypatch):
    path, requests = tmp_path / "model.safetensors", []

    def download(*_, token):
        requests.append((constants.HF_HUB_DISABLE_TELEMETRY, token))
        assert constants.HF_HUB_DISABLE_TELEMETRY  # or making the headers would itself call the Hub
        headers = build_hf_headers(token=token)
        assert "authorization" not in headers and "torch" not in headers["user-agent"]
        save_file({"weight": torch.ones(2)}, path)
        return str(path)

    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda *_: str(path) if path.exists() else None
    )
    assert [imagenet_weights("some/weights")["weight"].tolist() for _ in range(2)] == [[1, 1]] * 2
    assert requests == [(True, False)] and not constants.HF_HUB_DISABLE_TELEMETRY
