from siamedge import BackendError
from siamedge.benchmarks.speed.variants import Variants

pytest_plugins = ["tests.gpu_support.fixtures"]


def test_each_precision_is_built_with_and_without_the_plugin(fake_gpu, probe_model, tmp_path):
    (tmp_path / "scratch").mkdir()
    variants = Variants(tmp_path / "scratch", "tensorrt")
    variants.add(probe_model)
    built = {
        e.name: (e.model.spec.precision, e.model.spec.engine["correlation"]) for e in variants.tracker_specs
    }
    kinds = [(precision, form) for precision in ("fp16", "fp32") for form in ("plugin", "native")]
    assert built == {f"tensorrt {precision} {form}": (precision, form) for precision, form in kinds}


def test_a_variant_that_fails_is_reported_and_the_rest_go_on(probe_model, tmp_path, monkeypatch):
    def refuse():
        raise BackendError("out of\nmemory")

    monkeypatch.setattr("siamedge.benchmarks.speed.variants.open_toolchain", refuse)
    monkeypatch.setattr(Variants, "_wants_engines", lambda _: True)
    variants = Variants(tmp_path)
    variants.add(probe_model, "mine ")
    assert variants.skipped["mine tensorrt fp16 plugin"] == "out of memory"
    assert "mine onnxruntime fp32" in [tracker_spec.name for tracker_spec in variants.tracker_specs]
