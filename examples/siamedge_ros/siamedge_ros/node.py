"""A node that follows targets through a camera's images. docs/steering.md lists its topics and parameters."""

import itertools
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import Point
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import ParameterException
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header, String
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from siamedge import BackendError, MultiTracker, TrackerConfig
from siamedge.runtime.geometry import Box

from .images import from_compressed, from_raw
from .stamps import SteadyTime


class TrackerNode(Node):
    def __init__(self) -> None:
        super().__init__("siamedge")
        compressed = self._parameter("compressed", False, "Subscribe to the image topic's /compressed")
        reliable = self._parameter("reliable", False, "Reliable delivery of images, if the camera offers it")
        model = self._parameter("model", "", "A model folder; empty for the bundled model")
        backend = self._parameter("backend", "auto", "A backend's name; auto for the fastest present")
        threads = self._parameter("threads", 1, "CPU threads for the network")
        settings = self._parameter(
            "settings", "", "The tracker's settings, as name=value with spaces between"
        )
        self._max_targets = self._parameter("max_targets", 8, "The most targets at one time")
        if min(threads, self._max_targets) < 1:
            raise ValueError(
                f"threads and max_targets must be positive; received {threads}, {self._max_targets}"
            )

        self._tracker = MultiTracker(
            model or None, backend, threads, config=TrackerConfig.parse(settings.split())
        )
        self._ids: dict[str, int] = {}  # the tracker's, by the names in messages
        self._numbers = map(str, itertools.count())
        self._time = SteadyTime()
        self._newest: Image | CompressedImage | None = None
        self._decode = from_compressed if compressed else from_raw

        self._tracks = self.create_publisher(Detection2DArray, "~/tracks", 10)
        # Resolved first, so that remapping `image` moves its /compressed too.
        topic = self.resolve_topic_name("image") + ("/compressed" if compressed else "")
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        newest_only = QoSProfile(depth=1, reliability=policy)
        self.create_subscription(CompressedImage if compressed else Image, topic, self._on_image, newest_only)
        self.create_subscription(Detection2D, "~/start", self._on_start, 10)
        self.create_subscription(Point, "~/click", lambda point: self._start("", (point.x, point.y)), 10)
        self.create_subscription(String, "~/cancel", self._on_cancel, 10)
        self.get_logger().info(f"tracking {topic} on {self._tracker.backend}")

    def close(self) -> None:
        self._tracker.close()
        self.destroy_node()

    def _parameter(self, name: str, default: Any, description: str) -> Any:
        descriptor = ParameterDescriptor(description=description, read_only=True)
        return self.declare_parameter(name, default, descriptor).value

    def _on_start(self, target: Detection2D) -> None:
        center, w, h = target.bbox.center.position, target.bbox.size_x, target.bbox.size_y
        self._start(target.id, (center.x - w / 2, center.y - h / 2, w, h) if w or h else (center.x, center.y))

    def _start(self, name: str, place: Sequence[float]) -> None:
        try:
            if name not in self._ids and len(self._ids) >= self._max_targets:
                raise ValueError(f"max_targets is {self._max_targets}; cancel one first")
            target_id = self._tracker.add(self._frame(), place)
        except ValueError as error:
            self.get_logger().error(f"target refused: {error}")
            return
        name = name or next(number for number in self._numbers if number not in self._ids)
        if name in self._ids:
            self._tracker.remove(self._ids[name])
        self._ids[name] = target_id
        self.get_logger().info(f"started target {name}")

    def _on_cancel(self, message: String) -> None:
        if message.data and message.data not in self._ids:
            self.get_logger().error(f"there is no target {message.data!r}; the ids are {list(self._ids)}")
            return
        for name in [message.data] if message.data else list(self._ids):
            self._tracker.remove(self._ids.pop(name))
            self.get_logger().info(f"canceled target {name}")

    def _on_image(self, image: Image | CompressedImage) -> None:
        self._newest = image
        seconds = self._time.at(image.header.stamp.sec * 10**9 + image.header.stamp.nanosec)
        try:
            results = self._tracker.update(self._frame(), time=seconds) if self._ids else {}
        except ValueError as error:
            self.get_logger().error(f"image refused: {error}", throttle_duration_sec=5)
            return
        states, scores = self._tracker.states, self._tracker.scores
        detections = [
            _detection(image.header, name, str(states[key]), scores[key], results[key][1])
            for name, key in self._ids.items()
        ]
        self._tracks.publish(Detection2DArray(header=image.header, detections=detections))

    def _frame(self) -> np.ndarray:
        if self._newest is None:
            raise ValueError("no image has arrived yet")
        return self._decode(self._newest)


def _detection(header: Header, name: str, state: str, score: float, box: Box) -> Detection2D:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = state, float(score)
    detection = Detection2D(header=header, id=name, results=[result])
    (x, y, w, h), bbox = map(float, box), detection.bbox
    bbox.center.position.x, bbox.center.position.y, bbox.size_x, bbox.size_y = x + w / 2, y + h / 2, w, h
    return detection


def main() -> None:
    rclpy.init()
    try:
        with suppress(KeyboardInterrupt, ExternalShutdownException), closing(TrackerNode()) as node:
            rclpy.spin(node)
    except (OSError, ValueError, BackendError, ParameterException) as error:
        raise SystemExit(f"siamedge: {error}") from None
    finally:
        rclpy.try_shutdown()


if __name__ == "__main__":
    main()
