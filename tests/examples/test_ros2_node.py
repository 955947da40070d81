"""Runs on ROS 2 where rclpy is installed, and otherwise on a stand-in that hands messages straight over."""

import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from siamedge import Tracker
from siamedge.runtime.geometry import iou
from tests.video_support.footage import panning

EXAMPLE = str(Path(__file__).parents[2] / "examples/ros2_node.py")


def stand_in():
    callbacks = {}

    class Node:
        def __init__(self, name):
            self.get_logger = mock.Mock()

        def create_subscription(self, kind, topic, callback, quality):
            callbacks[topic] = callback

        def create_publisher(self, kind, topic, quality):
            return SimpleNamespace(publish=lambda message: callbacks[topic](message))

    return mock.Mock(
        Node=Node,
        **dict.fromkeys(["Point32", "RegionOfInterest"], SimpleNamespace),
        Image=lambda **fields: SimpleNamespace(header=SimpleNamespace(), **fields),
        PolygonStamped=lambda header: SimpleNamespace(header=header, polygon=SimpleNamespace(points=[])),
    )


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF")
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    if not find_spec("rclpy"):
        ros = stand_in()
        for name in (
            "rclpy",
            "rclpy.executors",
            "rclpy.node",
            "rclpy.qos",
            "geometry_msgs.msg",
            "sensor_msgs.msg",
        ):
            monkeypatch.setitem(sys.modules, name, ros)
    example = SimpleNamespace(**runpy.run_path(EXAMPLE))
    example.rclpy.init()
    yield example
    example.rclpy.try_shutdown()


@pytest.mark.parametrize("encoding", ["rgb8", "mono16"])
def test_the_node_publishes_boxes_then_nothing_while_lost(example, encoding):
    frames, boxes = panning(4)
    received = []
    with Tracker(backend="onnxruntime") as tracker:
        node, robot = example.TrackerNode(tracker), example.Node("robot")
        robot.create_subscription(example.PolygonStamped, "box", received.append, 10)
        images = robot.create_publisher(example.Image, "image", 1)
        targets = robot.create_publisher(example.RegionOfInterest, "target", 1)

        def send(publisher, message):
            publisher.publish(message)
            for each in (node, robot) * 3:
                example.rclpy.spin_once(each, timeout_sec=0.05)

        x, y, w, h = map(int, boxes[0])
        target = example.RegionOfInterest(x_offset=x, y_offset=y, width=w, height=h)
        send(targets, target)  # too early, which must not stop the node
        for number, frame in enumerate([*frames, np.zeros_like(frames[0])]):
            pixels = (
                frame[..., ::-1] if encoding == "rgb8" else (7000 + frame[..., 1].astype(int)).astype(">u2")
            )
            rows = [row.tobytes() + bytes(16) for row in pixels]
            layout = {"height": 192, "width": 240, "step": len(rows[0]), "is_bigendian": 1}
            image = example.Image(encoding=encoding, data=b"".join(rows), **layout)
            image.header.frame_id = str(number)
            send(images, image)
            if number == 0:
                send(targets, target)

    assert [message.header.frame_id for message in received] == list("1234")
    low, high = received[-2].polygon.points
    assert iou([low.x, low.y, high.x - low.x, high.y - low.y], boxes[-1]) > 0.6
    assert not received[-1].polygon.points
