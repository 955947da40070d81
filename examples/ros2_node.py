"""A ROS 2 node that follows one target.

    python examples/ros2_node.py --ros-args -r image:=/camera/image_raw
    ros2 topic pub --once /target sensor_msgs/msg/RegionOfInterest \
        "{x_offset: 300, y_offset: 200, width: 60, height: 90}"

`target` starts it on that box in the newest image. For each later image, `box` gets the top left and bottom
right corners under the image's header, or no points while the target is lost.
"""

import contextlib

import cv2
import numpy as np
import rclpy
from geometry_msgs.msg import Point32, PolygonStamped
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, RegionOfInterest

from siamedge import Tracker

PIXEL_BYTES = {"bgr8": 3, "rgb8": 3, "bgra8": 4, "rgba8": 4, "mono8": 1, "mono16": 2}


def to_frame(image: Image) -> np.ndarray:
    if image.encoding not in PIXEL_BYTES:
        raise ValueError(f"the encoding must be one of {', '.join(PIXEL_BYTES)}; received {image.encoding}")
    rows = np.frombuffer(image.data, np.uint8).reshape(image.height, image.step)
    pixels = rows[:, : image.width * PIXEL_BYTES[image.encoding]].reshape(image.height, image.width, -1)
    if image.encoding == "mono16":
        return pixels.view(">u2" if image.is_bigendian else "<u2").astype(np.uint16)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if image.encoding.startswith("rgb") else pixels


class TrackerNode(Node):
    def __init__(self, tracker: Tracker) -> None:
        super().__init__("siamedge")
        self.tracker, self.started = tracker, False
        self.newest: Image | None = None
        self.boxes = self.create_publisher(PolygonStamped, "box", 10)
        newest_only = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.create_subscription(Image, "image", self.on_image, newest_only)
        self.create_subscription(RegionOfInterest, "target", self.on_target, 1)

    def on_target(self, region: RegionOfInterest) -> None:
        try:
            if self.newest is None:
                raise ValueError("no image has arrived yet")
            box = region.x_offset, region.y_offset, region.width, region.height
            self.tracker.init(to_frame(self.newest), box)
            self.started = True
        except ValueError as error:
            self.get_logger().error(f"target refused: {error}")

    def on_image(self, image: Image) -> None:
        self.newest = image
        if not self.started:
            return
        message = PolygonStamped(header=image.header)
        try:
            found, (x, y, w, h) = self.tracker.update(to_frame(image))
            if found:
                message.polygon.points = [
                    Point32(x=float(x), y=float(y)),
                    Point32(x=float(x + w), y=float(y + h)),
                ]
        except ValueError as error:
            self.get_logger().error(f"image refused: {error}", throttle_duration_sec=5)
        self.boxes.publish(message)


def main() -> None:
    rclpy.init()
    with Tracker() as tracker, contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(TrackerNode(tracker))
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()
