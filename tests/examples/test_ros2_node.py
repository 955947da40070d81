"""Run tests/ros_support/on_ros.py on the real rclpy, in a network namespace, since DDS looks for peers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ROS = Path(sys.prefix) / "share" / "ros2"
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-ec"]


@pytest.mark.skipif(not (ROS / "ready").exists(), reason="needs ROS 2: see tests/ros_support/install.sh")
def test_the_node_on_ros(tmp_path):
    loopback = "ip link set lo up"
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, loopback], capture_output=True).returncode:
        pytest.skip("needs unshare, ip, and the right to make a network namespace")
    script = f'{loopback}; . tests/ros_support/environment.sh; exec "$@"'
    tests = [sys.executable, "-m", "pytest", "-q", "--noconftest", "tests/ros_support/on_ros.py"]
    # Shared memory would reach past the namespace.
    settings = {"root": str(ROS), "ROS_HOME": str(tmp_path), "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
    own = {name: value for name, value in os.environ.items() if not name.startswith(("ROS_", "RMW_", "FAST"))}
    done = subprocess.run(
        [*ISOLATED, script, "sh", *tests],
        cwd=ROOT,
        env=own | settings,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
