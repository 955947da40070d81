"""Which backend "auto" opens, and what it imports on the way."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from siamedge.runtime import BackendError, ModelError, Tracker, backends
from siamedge.runtime.backends import available_backends, fastest_backend, open_backend
from siamedge.runtime.model import engine_cache_folder, load_model

pytest_plugins = ["tests.gpu_support.fixtures"]


def replace_entry(monkeypatch, name, **fields):
    monkeypatch.setitem(backends.BACKENDS, name, backends.BACKENDS[name]._replace(**fields))


@pytest.fixture
def cached_engines(fake_gpu, probe_model, make_engines):
    folder = engine_cache_folder(probe_model)
    folder.parent.mkdir(parents=True)
    return make_engines(probe_model).folder.rename(folder)


def test_with_engines_no_other_backend_is_so_much_as_asked(cached_engines, probe_model, monkeypatch):
    for name in backends.BACKENDS.keys() - {"tensorrt"}:
        replace_entry(monkeypatch, name, can_run=lambda _: pytest.fail("asking imports its library"))
    assert open_backend(probe_model).name == "tensorrt"


def test_cached_engines_of_another_power_mode_give_way_but_named_ones_do_not(
    cached_engines, probe_model, fake_gpu, logs_warning
):
    from siamedge.runtime.cuda.driver import open_gpu

    fake_gpu.driver.multiprocessors = 4
    open_gpu.cache_clear()
    with logs_warning("running on o.*another power mode.*siamedge build"):
        assert open_backend(probe_model).name != "tensorrt"
    with pytest.raises(ModelError, match=r"multiprocessors 8.*has 4"):
        open_backend(load_model(cached_engines))


def test_cached_engines_of_another_template_graph_are_not_used(cached_engines, probe_model):
    edited = replace(probe_model, digests={**probe_model.digests, "template.onnx": "another"})
    assert fastest_backend(probe_model) == "tensorrt" != fastest_backend(edited)


def test_cuda_that_cannot_start_is_a_warning_for_auto_only(monkeypatch, logs_warning):
    def refuse(*_):
        raise BackendError("no cuDNN")

    replace_entry(monkeypatch, "onnxruntime-cuda", open=refuse, can_run=lambda _: True)
    for name in ("tensorrt", "openvino-bf16", "openvino"):
        replace_entry(monkeypatch, name, can_run=lambda _: False)
    with logs_warning("running on onnxruntime; onnxruntime-cuda cannot run: no cuDNN"):
        assert Tracker().backend == "onnxruntime"
    with pytest.raises(BackendError, match="no cuDNN"):
        Tracker(backend="onnxruntime-cuda")


@pytest.mark.parametrize(
    ("identity", "precision", "machine", "chosen"),
    [
        ("checked", "fp32", "x86_64", True),
        ("imported", "fp32", "x86_64", False),
        ("checked", "int8", "x86_64", False),
        ("checked", "fp32", "aarch64", False),
    ],
)
def test_bfloat16_is_chosen_only_where_it_was_checked(monkeypatch, identity, precision, machine, chosen):
    pytest.importorskip("siamedge.runtime.backends.openvino")
    monkeypatch.setattr("siamedge.runtime.backends.openvino.cpu_has_bfloat16", lambda: True)
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr(backends, "CHECKED_IN_BFLOAT16", {"checked"})
    model = load_model()
    model = replace(model, spec=replace(model.spec, identity=identity, precision=precision))
    assert ("openvino-bf16" in available_backends(model)) == chosen


def test_where_onnx_runtime_aborts_all_else_works_and_naming_it_is_an_error(tmp_path):
    pytest.importorskip("siamedge.runtime.backends.openvino")
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    program = """
import pytest, siamedge.runtime.libraries
siamedge.runtime.libraries.has_offline_arm_cores = lambda: True
from siamedge.calib.running import open_reference
from siamedge.doctor.checks import diagnose
from siamedge import BackendError, Tracker
from siamedge.runtime.backends import available_backends
from siamedge.runtime.model import load_model
assert "onnxruntime" not in available_backends(load_model())
open_reference(load_model()).warm_up()
with pytest.raises(BackendError, match="cores offline"):
    Tracker(backend="onnxruntime")
found = {finding.topic: finding for finding in diagnose()}
assert "aborts" in found["ONNX Runtime"].detail and found["Tracker"].status == "ok"
"""
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
