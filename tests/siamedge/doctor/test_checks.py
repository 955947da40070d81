import os
import subprocess
import sys
from types import SimpleNamespace

import onnxruntime
import pytest

from siamedge.cli import main
from siamedge.doctor import checks
from siamedge.runtime.cuda import gpu_present
from siamedge.runtime.model import engine_cache_folder, load_model

pytest_plugins = ["tests.gpu_support.fixtures"]


def findings():
    return {finding.topic: finding for finding in checks.diagnose()}


def test_with_a_gpu_it_runs_the_plugin_and_advises_building(any_gpu):
    pytest.importorskip("tensorrt")
    found = findings()
    assert [found[topic].status for topic in ("GPU", "NVRTC", "TensorRT", "Plugin")] == ["ok"] * 4
    assert found["Engines"].fix == "siamedge build"


def test_a_wrong_engine_and_stale_cached_ones_are_problems(fake_gpu, probe_model, make_engines, capsys):
    cached = engine_cache_folder(load_model())
    cached.parent.mkdir(parents=True)
    make_engines(probe_model).folder.rename(cached)
    assert findings()["Engines"].status == "ok"
    (cached / "search.engine").write_bytes(b"")
    fake_gpu.tensorrt.faulty_batch = 4
    assert main(["doctor"]) == 1
    problems = [line for line in capsys.readouterr().out.splitlines() if line.startswith("problem")]
    assert "differs from the CPU" in problems[-2] and "truncated" in problems[-1]


def test_an_old_driver_is_blamed_rather_than_the_plugin(fake_gpu):
    fake_gpu.driver.version = 11040
    found = findings()
    assert [found[topic].status for topic in ("GPU", "NVRTC", "TensorRT")] == ["ok", "problem", "problem"]
    assert "CUDA 11.4" in found["NVRTC"].detail and "Plugin" not in found


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_cuda_provider_that_is_listed_but_cannot_start_is_a_problem(fake_gpu, monkeypatch):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("needs an ONNX Runtime without CUDA")
    assert "CUDA provider" not in findings()
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    finding = findings()["CUDA provider"]
    assert finding.status == "problem" and "cudnn" in finding.fix


def test_a_library_installed_twice_gets_the_fix(tmp_path, monkeypatch):
    folder = tmp_path / "onnxruntime_directml-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: onnxruntime_directml\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    twice = next(finding for finding in checks.diagnose() if "twice" in finding.detail)
    assert twice.status == "problem" and "onnxruntime-directml" in twice.fix.partition("pip uninstall")[2]


@pytest.mark.skipif(gpu_present(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("library", ["/usr/lib/wsl/lib/libcuda.so.1", "nvcuda.dll"])
@pytest.mark.parametrize(
    ("version", "status", "fix"), [(13000, "problem", '".[gpu'), (12040, "absent", "CUDA 13")]
)
def test_the_driver_is_found_on_wsl_and_windows(monkeypatch, library, version, status, fix):
    def get_version(pointer):
        pointer._obj.value = version
        return 0

    def load(name):
        if name != library:
            raise OSError(name)
        return SimpleNamespace(cuDriverGetVersion=get_version)

    monkeypatch.setattr(checks, "ctypes", SimpleNamespace(**vars(checks.ctypes) | {"CDLL": load}))
    monkeypatch.setattr(checks, "_installed", lambda _: [])
    (finding,) = checks._gpu()
    assert finding.status == status and fix in finding.fix


def test_it_survives_an_onnx_runtime_that_aborts_and_an_opencv_without_libgl(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    command, environment = (
        [sys.executable, "-m", "siamedge", "doctor"],
        {**os.environ, "PYTHONPATH": str(tmp_path)},
    )
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (child.returncode, child.stderr) == (1, "")
    assert "importing it aborts" in child.stdout and "-headless]" in child.stdout


def test_it_still_reports_when_opencv_is_missing():
    code = "import sys; sys.modules['cv2'] = None; from siamedge.cli import main; sys.exit(main(['doctor']))"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (child.returncode, child.stderr) == (1, "")
    assert "problem OpenCV" in child.stdout and "pip install" in child.stdout
    assert "CPUExecutionProvider" in child.stdout and "update the NVIDIA driver" not in child.stdout
