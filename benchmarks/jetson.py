"""A Jetson's settings and sensors, read without root and without changing anything. Missing ones are None."""

import re
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .machine import command_output, first_match, read_text

_JETPACK_OF_L4T = {"36.4.0": "6.1", "36.4.3": "6.2", "36.4.4": "6.2.1"}  # for boards without the meta-package
_INPUT_RAILS = ("VDD_IN", "VIN")
_AGX_ORIN_RAILS = ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0")  # it has no one rail for the module
_HOT_CELSIUS = 95.0
_SAMPLE_MILLISECONDS = 100


class Reading(NamedTuple):
    gpu_load: int | None  # percent
    gpu_mhz: int | None
    celsius: float | None  # of the hottest sensor
    watts: float | None


def parse_tegrastats(line: str) -> Reading:
    load = first_match(r"GR3D_FREQ (\d+)%", line)
    mhz = first_match(r"GR3D_FREQ (?:\d+%)?@\[?(\d+)", line)
    # A sensor that is powered down reads -256, and the PMIC's is a constant.
    sensors = re.findall(r"(\w+)@(\d+(?:\.\d+)?)C", line)
    celsius = max((float(value) for name, value in sensors if name != "PMIC"), default=None)
    rails = {name: int(milliwatts) / 1000 for name, milliwatts in re.findall(r"(\w+) (\d+)mW", line)}
    watts = next((rails[name] for name in _INPUT_RAILS if name in rails), None)
    if watts is None and rails.keys() >= set(_AGX_ORIN_RAILS):
        watts = sum(rails[name] for name in _AGX_ORIN_RAILS)
    return Reading(int(load) if load else None, int(mhz) if mhz else None, celsius, watts)


@dataclass(frozen=True)
class Jetson:
    root: Path

    def describe(self) -> dict[str, Any]:
        release = re.search(r"R(\d+) .*?REVISION: ([\d.]+)", read_text(self.root / "etc/nv_tegra_release"))
        l4t = f"{release[1]}.{release[2]}" if release else None
        package = command_output("dpkg-query", "--show", "--showformat=${Version}", "nvidia-jetpack")
        return {
            "board": read_text(self.root / "proc/device-tree/model") or None,
            "l4t": l4t,
            "jetpack": first_match(r"^([\d.]+)", package) or _JETPACK_OF_L4T.get(l4t or ""),
            "power_mode": first_match(r"NV Power Mode: *(.+)", command_output("nvpmodel", "-q")),
            "clocks_locked": self._clocks_locked(),
        }

    def measure(self, step: Callable[[], object], seconds: float) -> dict[str, Any]:
        """Run `step` flat out while tegrastats watches."""
        alarms, frames = self._overcurrent_events(), 0
        try:
            command = ["tegrastats", "--interval", str(_SAMPLE_MILLISECONDS)]
            sampler = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        except OSError:
            sampler = None
        began = time.perf_counter()
        try:
            while (elapsed := time.perf_counter() - began) < seconds:
                step()
                frames += 1
        finally:
            if sampler:
                sampler.terminate()
            lines = sampler.communicate()[0].splitlines() if sampler else []

        readings = [parse_tegrastats(line) for line in lines[len(lines) // 4 :]]  # power takes time to settle
        known: list[list[Any]] = [[row[i] for row in readings if row[i] is not None] for i in range(4)]
        loads, clocks, heat, power = known
        watts = statistics.fmean(power) if any(power) else None
        return {
            "gpu_load": statistics.fmean(loads) if loads else None,
            "celsius": max(heat, default=None),
            "watts": watts,
            "frames_per_joule": frames / elapsed / watts if watts else None,
            "throttling": self._throttling(heat, clocks, self._overcurrent_events() - alarms),
        }

    def _throttling(self, celsius: list[Any], gpu_mhz: list[Any], alarms: int) -> list[str] | None:
        """Each sign of it. An unlocked clock that falls is only the governor at work."""
        signs = [f"{alarms} over-current events"] if alarms > 0 else []
        if celsius and max(celsius) >= _HOT_CELSIUS:
            signs.append(f"it reached {max(celsius):.0f} C")
        if gpu_mhz and 0 < min(gpu_mhz) < 0.95 * max(gpu_mhz) and self._clocks_locked():
            signs.append(f"the locked GPU clock fell from {max(gpu_mhz)} to {min(gpu_mhz)} MHz")
        return signs if signs or celsius else None

    def _clocks_locked(self) -> bool | None:
        shown = command_output("jetson_clocks", "--show")
        limits = re.findall(r"^(?:GPU|cpu\d+).*?MinFreq=(\d+) MaxFreq=(\d+)", shown, re.MULTILINE)
        if not limits:  # jetson_clocks answers only root, but the files that it reads are open to all
            lowest = [
                *self.root.glob("sys/class/devfreq/*gpu*/min_freq"),
                *self.root.glob("sys/devices/system/cpu/cpufreq/policy*/scaling_min_freq"),
            ]
            pairs = (
                (read_text(path), read_text(path.with_name(path.name.replace("min", "max"))))
                for path in lowest
            )
            limits = list(filter(all, pairs))
        return all(low == high for low, high in limits) if limits else None

    def _overcurrent_events(self) -> int:
        return sum(int(read_text(path) or 0) for path in self.root.glob("sys/class/hwmon/*/oc?_event_cnt"))


def find_jetson(root: Path = Path("/")) -> Jetson | None:
    is_jetson = (root / "etc/nv_tegra_release").exists() or "Jetson" in read_text(
        root / "proc/device-tree/model"
    )
    return Jetson(root) if is_jetson else None
