"""The installed package as a process of its own, driven over DDS. test_ros2_node.py runs this in isolation."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import cv2
import pytest
import rclpy
from geometry_msgs.msg import Point
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String
from vision_msgs.msg import Detection2D, Detection2DArray

from tests.video_support.footage import is_on, panning

PACKAGE = Path(__file__).parents[2] / "examples" / "siamedge_ros"
FRAMES, BOXES = panning(4)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Where the package is installed, by the command that colcon uses."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "DDS must not see a network"
    folder = tmp_path_factory.mktemp("workspace")
    source = shutil.copytree(PACKAGE, folder / "src")
    command = [
        "setup.py",
        "install",
        "--prefix",
        folder,
        "--install-lib",
        folder / "site",
        "--record",
        "files",
    ]
    subprocess.run([sys.executable, *command, "--single-version-externally-managed"], cwd=source, check=True)
    return folder


class Robot:
    """The node, and another one that plays its camera and its operator."""

    def __init__(self, prefix, log, parameters):
        launch = ElementTree.parse(prefix / "share/siamedge_ros/launch/tracker.launch.xml").find("node")
        words = [
            prefix / "lib" / launch.get("pkg") / launch.get("exec"),
            "--ros-args",
            "-r",
            "image:=/camera",
        ]
        for name, value in {"reliable": "true", "backend": "onnxruntime", **parameters}.items():
            assert name in {param.get("name") for param in launch.iter("param")}
            words += ["-p", f"{name}:={value}"]
        path = {"PYTHONPATH": f"{prefix / 'site'}:{os.environ['PYTHONPATH']}"}
        with log.open("w") as file:
            self.process = subprocess.Popen(words, stderr=file, env=os.environ | path)
        self.log, self.node, self.publishers, self.tracks = log, rclpy.create_node("robot"), {}, []
        self.node.create_subscription(Detection2DArray, "/siamedge/tracks", self.tracks.append, 10)

    def holds_within(self, seconds, condition):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            assert self.process.poll() is None, self.log.read_text()
            rclpy.spin_once(self.node, timeout_sec=0.02)
        return condition()

    def send(self, topic, message, logs=""):
        if topic not in self.publishers:
            self.publishers[topic] = self.node.create_publisher(type(message), topic, 10)
            assert self.holds_within(60, self.publishers[topic].get_subscription_count)
        before = len(self.log.read_text())
        self.publishers[topic].publish(message)
        assert self.holds_within(60, lambda: logs in self.log.read_text()[before:]), self.log.read_text()

    def show(self, image, stamp):
        """The (state, score, box) of each target in this image, by id."""
        image.header.stamp.nanosec, image.header.frame_id = stamp * 30_000_000, str(len(self.tracks))

        def is_answered():
            return self.tracks and self.tracks[-1].header == image.header

        for _ in range(60):  # the first may go out before the node has discovered its listener
            self.send("/camera/compressed" if isinstance(image, CompressedImage) else "/camera", image)
            if self.holds_within(60 if self.tracks else 1, is_answered):
                return {one.id: read(one) for one in self.tracks[-1].detections}
        pytest.fail(self.log.read_text())


def read(detection):
    (result,), center = detection.results, detection.bbox.center.position
    w, h = detection.bbox.size_x, detection.bbox.size_y
    return result.hypothesis.class_id, result.hypothesis.score, (center.x - w / 2, center.y - h / 2, w, h)


def target(name, x, y, w=0.0, h=0.0):
    message = Detection2D(id=name)
    box = message.bbox
    box.center.position.x, box.center.position.y, box.size_x, box.size_y = map(
        float, (x + w / 2, y + h / 2, w, h)
    )
    return message


def raw(frame, encoding="bgr8"):
    height, width = frame.shape[:2]
    return Image(height=height, width=width, step=3 * width, encoding=encoding, data=frame.tobytes())


@pytest.fixture
def launch(prefix, tmp_path):
    robots = []

    def start(**parameters):
        robots.append(Robot(prefix, tmp_path / "log", parameters))
        return robots[-1]

    rclpy.init()
    yield start
    for robot in robots:
        robot.process.kill()
        robot.process.wait()
    rclpy.shutdown()


def test_targets_are_started_followed_lost_and_canceled_through_bad_input(launch):
    robot = launch(max_targets=2)
    robot.send("/siamedge/start", target("walker", *BOXES[0]), logs="no image has arrived yet")
    assert robot.show(raw(FRAMES[0]), 5) == {}
    robot.send("/siamedge/start", target("walker", 10, 10, 30, 30), logs="started target walker")
    robot.send("/siamedge/start", target("walker", *BOXES[0]), logs="started target walker")
    robot.send("/siamedge/click", Point(x=900.0, y=5.0), logs="target refused")
    robot.send("/siamedge/start", target("walker", float("nan"), 0, 9, 9), logs="target refused")
    robot.send("/siamedge/start", target("", 40, 40), logs="started target 0")
    robot.send("/siamedge/click", Point(x=20.0, y=150.0), logs="max_targets is 2")
    robot.send("/camera", raw(FRAMES[1], "32FC1"), logs="image refused")
    for frame, truth, stamp in zip(FRAMES[1:], BOXES[1:], (6, 2, 3), strict=True):  # as when a bag loops
        tracks = robot.show(raw(frame), stamp)
        state, score, box = tracks["walker"]
        assert (
            list(tracks) == ["walker", "0"] and state == "tracking" and 0 < score <= 1 and is_on(box, truth)
        )

    robot.send("/siamedge/cancel", String(data="runner"), logs="there is no target 'runner'")
    robot.send("/siamedge/cancel", String(data="0"), logs="canceled target 0")
    *_, tracks = (robot.show(raw(0 * FRAMES[0]), stamp) for stamp in range(4, 9))
    assert list(tracks) == ["walker"] and tracks["walker"][0] != "tracking"
    robot.send("/siamedge/cancel", String(), logs="canceled target walker")
    assert robot.show(raw(FRAMES[0]), 9) == {}
    robot.process.send_signal(signal.SIGINT)
    assert robot.process.wait(60) == 0 and "Traceback" not in robot.log.read_text()


def test_a_click_on_compressed_images(launch):
    robot, (x, y, w, h) = launch(compressed="true"), BOXES[0]
    first, second = (
        CompressedImage(format="jpeg", data=cv2.imencode(".jpg", f)[1].tobytes()) for f in FRAMES[:2]
    )
    robot.show(first, 0)
    robot.send("/siamedge/click", Point(x=x + w / 2, y=y + h / 2), logs="started target 0")
    left, top, width, height = robot.show(second, 0)["0"][2]
    assert x < left + width / 2 < x + w and y < top + height / 2 < y + h


def test_a_bad_parameter_is_named(launch):
    robot = launch(settings="'speed=9'")
    assert robot.process.wait(60) == 1
    assert "speed" in robot.log.read_text() and "Traceback" not in robot.log.read_text()
