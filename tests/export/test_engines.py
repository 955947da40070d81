import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import pytest

from siamedge import BackendError, Tracker
from siamedge.cli import main
from siamedge.export import engine_check, engines
from siamedge.export.engine_builder import build_plan, open_toolchain
from siamedge.export.engines import build_engines
from siamedge.fresh_process import run_python
from siamedge.model_writer import save_model
from siamedge.runtime.cuda import gpu_present
from siamedge.runtime.cuda.driver import call, open_gpu
from siamedge.runtime.model import cache_folder, engine_cache_folder, load_model
from siamedge.runtime.video import read_frames
from tests.gpu_support.arrays import private_context
from tests.gpu_support.graphs import has_half_weights, load_graph, with_qdq

pytest_plugins = ["tests.gpu_support.fixtures"]
pytest.importorskip("tensorrt_rtx")
ROOT = Path(__file__).parents[2]


@pytest.fixture
def int8_model(probe_model, tmp_path):
    branches = ("template", "search")
    graphs = {
        f"{name}.onnx": with_qdq(load_graph(probe_model, name)).SerializeToString() for name in branches
    }
    return save_model(tmp_path / "int8", replace(probe_model.spec, precision="int8"), graphs)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


# Real engines, from TensorRT-RTX.


def test_the_script_builds_real_plugin_engines_without_torch_and_says_they_were_not_run(
    private_cache, tmp_path
):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    command = [sys.executable, ROOT / "export" / "build_engine.py", "--target", "sm_86", "--out", "engines"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    child = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert child.returncode == 0 and "were not run" in child.stdout, child.stderr
    built = load_model(tmp_path / "engines")
    assert (built.spec.precision, built.spec.engine["architecture"]) == ("fp16", "sm_86")
    assert b"non-commercial" in built.read("LICENSE-WEIGHTS")
    assert built.read("search.onnx") == load_model().read("search.onnx")
    assert b"DepthwiseXCorr" in built.read("search.engine") and b"feature_size" in built.read("search.engine")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("precision", "correlation"), [("fp32", "plugin"), ("fp16", "native"), ("int8", "plugin")]
)
def test_each_precision_and_form_builds(private_cache, probe_model, int8_model, precision, correlation):
    model = int8_model if precision == "int8" else probe_model
    built = build_engines(model, precision, correlation=correlation, target="sm_89")
    assert (b"DepthwiseXCorr" in built.engines.read("search.engine")) == (correlation == "plugin")
    assert built.verification is None and not engine_cache_folder(model).exists()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--target", "sm_87"], "Jetsons included"),
        (["--calib", "clip.mp4"], "--calib is for --precision int8"),
        (["--model", "nowhere"], "not a model folder"),
        (["--model", "int8", "--precision", "fp16"], "already INT8"),
        (["--model", "int8", "--out", "int8"], "the model itself"),
        (["--out", "int8"], "--overwrite"),
        (["--target", "sm_86", "--precision", "int8", "--calib", "missing.mp4"], "missing.mp4"),
    ],
)
def test_bad_requests_get_one_line_and_write_nothing(
    private_cache, int8_model, tmp_path, monkeypatch, capsys, words, complaint
):
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    assert main(["build", *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line and contents(tmp_path) == before


@pytest.mark.skipif(gpu_present(), reason="needs a machine without a GPU")
def test_without_a_gpu_the_error_points_to_target(private_cache, probe_model):
    with pytest.raises(BackendError, match=r"no NVIDIA GPU.*--target"):
        build_engines(probe_model)


# The calls that we make, against each version's real bindings.

STRONG = {"fp32": [True, False, []], "fp16": [True, True, ["TF32"]], "int8": [True, True, ["TF32"]]}
WEAK = {
    "fp32": [False, False, []],
    "fp16": [False, False, ["FP16", "TF32"]],
    "int8": [False, False, ["FP16", "INT8", "TF32"]],
}


@pytest.mark.parametrize(("release", "typing"), [("10.3", WEAK), ("10.16", STRONG), ("11", STRONG)])
def test_building_and_running_use_only_what_each_tensorrt_has(private_cache, tmp_path, release, typing):
    ready = next(Path(sys.prefix, "share", "tensorrt-bindings").glob(f"{release}.*/ready"), None)
    if ready is None:
        pytest.skip("run tests/gpu_support/install_bindings.sh")
    paths = {"PYTHONPATH": str(ready.parent), "LD_LIBRARY_PATH": str(ready.with_name("tensorrt_bindings"))}
    command = [sys.executable, "-m", "tests.gpu_support.on_bindings", tmp_path / "probe"]
    child = subprocess.run(command, cwd=ROOT, env=os.environ | paths, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    assert json.loads(child.stdout) == typing


# Building for the GPU that is present.


def test_building_ignores_the_callers_context_and_leaves_it_current(any_gpu, probe_model, make_engines):
    open_gpu()
    with private_context() as context:
        assert make_engines(probe_model).has("search.engine")
        assert int(call("cuCtxGetCurrent")) == context


@pytest.mark.parametrize(
    ("driver", "tensorrt", "complaint"), [(11040, 11, "update the driver"), (13000, 14, "error: 35")]
)
def test_a_driver_too_old_for_nvrtc_or_tensorrt_gets_one_line_before_any_build(
    fake_gpu, capsys, driver, tensorrt, complaint
):
    fake_gpu.driver.version, fake_gpu.tensorrt.cuda_major = driver, tensorrt
    assert main(["build"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line and not fake_gpu.tensorrt.builds


def test_a_cache_that_cannot_be_written_does_not_lose_the_build(
    fake_gpu, probe_model, make_engines, logs_warning
):
    cache_folder().parent.write_text("a file, where the folder should be")
    with logs_warning("timings were not kept"):
        assert make_engines(probe_model).has("search.engine")


def test_int8_falls_back_to_fp32_scales(fake_gpu, int8_model, logs_warning):
    fake_gpu.tensorrt.refuse_build = has_half_weights
    graph = load_graph(int8_model, "template")
    with logs_warning("stay FP32"):
        build_plan(open_toolchain(), graph, "int8", "template.engine")
    assert fake_gpu.tensorrt.builds[-1].graph == graph


def test_timings_are_kept_between_builds_and_replaced_when_damaged(fake_gpu, probe_model):
    build = partial(
        build_plan, open_toolchain(), load_graph(probe_model, "template"), "fp32", "template.engine"
    )
    build(), build()
    (path,) = (cache_folder() / "timing").iterdir()
    path.write_bytes(b"damaged")
    build(), build()
    assert [bool(each.timings) for each in fake_gpu.tensorrt.builds] == [False, True, False, True]


def test_an_interrupted_build_keeps_its_timings(fake_gpu, probe_model, make_engines):
    main_thread = threading.main_thread().ident
    fake_gpu.tensorrt.while_building = lambda: signal.pthread_kill(main_thread, signal.SIGINT)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            make_engines(probe_model)
    finally:
        signal.signal(signal.SIGINT, before)
    fake_gpu.tensorrt.while_building = lambda: None
    make_engines(probe_model)
    assert fake_gpu.tensorrt.builds[1].timings


@pytest.fixture
def verifications(monkeypatch):
    """Milliseconds a frame by precision, in place of the check. Engines of a form in `failing` fail it."""
    given = {"fp32": 1.0, "fp16": 1.0, "int8": 1.0, "failing": ()}

    def verify(built, reference):
        if built.spec.engine["correlation"] in given["failing"]:
            raise BackendError("the new engines failed their check")
        quantized = any(node.op_type == "QuantizeLinear" for node in load_graph(built, "search").graph.node)
        assert quantized == (built.spec.precision == "int8")
        return engine_check.Verification("agreed", given[built.spec.precision])

    monkeypatch.setattr(engines, "verify_engines", verify)
    return given


@pytest.mark.parametrize("cause", ["could not find any implementation", "failed their check"])
def test_a_plugin_that_fails_gives_way_to_native_engines(
    fake_gpu, probe_model, verifications, siamedge, caplog, cause
):
    verifications["failing"] = ["plugin"]
    if "implementation" in cause:
        fake_gpu.tensorrt.refuse_build = lambda graph: any(node.domain for node in graph.graph.node)
    siamedge("build", "--model", probe_model.folder)
    assert cause in caplog.text and "native engines instead" in caplog.text
    assert load_model(engine_cache_folder(probe_model)).spec.engine["correlation"] == "native"


def test_out_replaces_only_its_own_unchanged_engines(
    fake_gpu, probe_model, verifications, siamedge, tmp_path
):
    build = ["build", "--model", probe_model.folder, "--out", "engines"]
    siamedge(*build)
    siamedge(*build, "--precision", "fp32")
    assert "other input" in siamedge.fails("build", "--out", "engines")
    manifest = tmp_path / "engines" / "model.json"
    manifest.write_text(edited := manifest.read_text().replace('"stride": 4', '"stride": 5'))
    assert "model.json has been changed" in siamedge.fails(*build) and manifest.read_text() == edited
    siamedge(*build, "--overwrite")
    assert load_model(manifest.parent).spec.stride == 4


def test_engines_with_no_record_are_rebuilt_in_place_and_in_the_cache(
    fake_gpu, probe_model, make_engines, verifications, siamedge, tmp_path
):
    copied, cached = tmp_path / "copied", engine_cache_folder(probe_model)
    for folder in (copied, cached):
        shutil.copytree(make_engines(probe_model).folder, folder, copy_function=shutil.copyfile)
    siamedge("build", "--model", copied, "--out", copied)
    siamedge("build", "--model", probe_model.folder)
    assert [load_model(folder).spec.precision for folder in (copied, cached)] == ["fp16"] * 2


def test_a_failed_build_or_check_leaves_the_previous_engines(
    fake_gpu, probe_model, make_engines, monkeypatch
):
    out = make_engines(probe_model).folder
    before = contents(out), set(out.parent.iterdir())
    monkeypatch.setattr(
        engine_check, "run_python", lambda *_: run_python("-c", "import os; os.kill(os.getpid(), 9)")
    )
    with pytest.raises(BackendError, match="not kept: they crashed"):
        build_engines(probe_model, out=out, overwrite=True)
    fake_gpu.tensorrt.refuse_build = lambda graph: len(graph.graph.input) == 2
    with pytest.raises(BackendError, match=r"build search\.engine: could not find any implementation"):
        build_engines(probe_model, out=out, overwrite=True)
    assert (contents(out), set(out.parent.iterdir())) == before


def test_engines_that_pass_verification_are_what_a_tracker_then_uses(any_gpu, monkeypatch, capsys):
    pytest.importorskip("tensorrt")
    if any_gpu is not None:
        monkeypatch.setattr(engine_check, "_MODULE", "tests.gpu_support.check_on_double")
    assert main(["build"]) == 0
    printed = "".join(capsys.readouterr())
    assert "may take minutes" in printed and "mean overlap" in printed and "native" not in printed
    with Tracker() as tracker:
        assert (tracker.backend, tracker.spec.precision) == ("tensorrt", "fp16")


@pytest.mark.parametrize(("faulty_batch", "complaint"), [(1, "beside the CPU"), (4, "a batch of targets")])
def test_engines_that_compute_wrongly_are_refused(
    fake_gpu, make_engines, monkeypatch, faulty_batch, complaint
):
    monkeypatch.setattr(engine_check, "read_frames", lambda clip: islice(read_frames(clip), 3))
    fake_gpu.tensorrt.faulty_batch = faulty_batch
    with pytest.raises(BackendError, match=complaint):
        engine_check.try_engines(make_engines(load_model()), load_model())


@pytest.mark.parametrize(("int8_ms", "verdict"), [(1.0, "INT8 is no faster"), (0.5, "INT8 is faster")])
def test_int8_is_timed_against_fp16(fake_gpu, int8_model, verifications, siamedge, int8_ms, verdict):
    verifications["int8"] = int8_ms
    assert verdict in siamedge("build", "--model", int8_model.folder)
    assert load_model(engine_cache_folder(int8_model)).spec.precision == "int8"


@pytest.mark.parametrize(
    ("built_before", "int8_ms", "used"), [("fp16", 1.0, "fp16"), (None, 1.0, "fp16"), ("fp16", 0.5, "int8")]
)
def test_int8_is_what_trackers_use_only_if_it_is_faster(
    fake_gpu, probe_model, int8_model, verifications, siamedge, monkeypatch, built_before, int8_ms, used
):
    monkeypatch.setattr(engines, "quantize_model", lambda *_: int8_model)
    verifications["int8"], cached = int8_ms, engine_cache_folder(probe_model)
    if built_before:
        siamedge("build", "--model", probe_model.folder, "--precision", built_before)
    printed = siamedge("build", "--model", probe_model.folder, "--precision", "int8")
    assert load_model(cached).spec.precision == used
    if used != "int8":
        assert f"{cached}-int8" in printed and load_model(f"{cached}-int8").spec.precision == "int8"
