"""Keep a target in the middle of the picture by steering a MAVLink gimbal. A ground station picks the target.

    pip install pymavlink
    python examples/gimbal.py SOURCE [--link ADDRESS] [--box X Y W H]

It never arms or moves the vehicle. It has steered a simulated gimbal only. See docs/steering.md.
"""

import argparse
import logging
import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import closing

import numpy as np
from mavlink_link import Link, NoPicture, Status, mavlink

from siamedge import BackendError, Tracker
from siamedge.runtime.geometry import Box
from siamedge.runtime.video import open_source
from siamedge.steering import STILL, Steering

STALE_SECONDS = 0.5  # without a frame for this long, the gimbal is stopped
_TURN_SECONDS = 0.02  # the longest that the link waits for the camera
_LOST = Status(mavlink.CAMERA_TRACKING_STATUS_FLAGS_ERROR)

_log = logging.getLogger("gimbal")


class Follower:
    """The tracker and its controller, as the camera that a `Link` serves. Times are on `clock`."""

    def __init__(
        self, tracker: Tracker, steering: Steering, delay: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        if not 0 <= delay <= 1:
            raise ValueError(f"the delay must be 0 to 1 seconds; received {delay}")
        self._tracker, self._steering, self._delay, self._clock = tracker, steering, delay, clock
        self.size = (0, 0)
        self._frame: np.ndarray | None = None
        self._time = -math.inf
        self._status: Status | None = None
        self._rates = STILL

    def see(self, seconds: float, frame: np.ndarray) -> None:
        """Take the frame that arrived at `seconds`. One that the tracker refuses counts as no frame."""
        size = frame.shape[1], frame.shape[0]
        if self._status:
            try:
                found, box = self._tracker.update(frame, time=seconds)
            except ValueError as error:
                _log.warning("frame refused: %s", error)
                return
            self._rates = self._steering.rates(
                found, self._tracker.predict(seconds + self._delay), seconds, size
            )
            if found:
                self._status = _active(box, size)
            elif self._steering.is_following(seconds):
                self._status = _active(self._tracker.predict(seconds), size, coasting=True)
            else:
                self._status = _LOST
        self._time, self._frame, self.size = seconds, frame, size

    def start(self, place: Sequence[float]) -> None:
        if self._frame is None or self._is_stale():
            raise NoPicture("no frames are arriving")
        self._tracker.init(self._frame, place)
        self._steering.reset()
        self._status, self._rates = _active(self._tracker.box, self.size), STILL

    def stop(self) -> None:
        self._status, self._rates = None, STILL

    def status(self) -> Status | None:
        return _LOST if self._status and self._is_stale() else self._status

    def rates(self) -> tuple[float, float]:
        return self._rates if self._steering.is_following(self._clock()) and not self._is_stale() else STILL

    def _is_stale(self) -> bool:
        return self._clock() - self._time > STALE_SECONDS


def _active(box: Box, size: tuple[int, int], coasting: bool = False) -> Status:
    x, y, w, h = box
    flags = (
        mavlink.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE | coasting * mavlink.CAMERA_TRACKING_STATUS_FLAGS_COASTING
    )
    return Status(flags, np.divide([x, y, x + w, y + h], size * 2).clip(0, 1).tolist())


def arrivals(name: str) -> Generator[tuple[float, np.ndarray] | None, None, None]:
    """The newest frame with its time, or None after a short wait. A recording plays at its own pace.

    The time is monotonic, since a drone's wall clock jumps when it gets a GPS fix.
    """
    newest: deque[tuple[float, np.ndarray]] = deque(maxlen=1)
    arrived, stop, reading = threading.Event(), threading.Event(), Future[None]()

    def read() -> None:
        try:
            with open_source(name) as source:
                began = time.monotonic()
                for seconds, frame in source.frames:
                    if stop.wait(began + seconds - time.monotonic() if source.path else 0):
                        break
                    newest.append((time.monotonic(), frame))
                    arrived.set()
            reading.set_result(None)
        except Exception as error:
            reading.set_exception(error)

    # A daemon, because a camera that is down may never return.
    (reader := threading.Thread(target=read, daemon=True)).start()
    try:
        while not reading.done() or newest:
            arrived.wait(_TURN_SECONDS)
            arrived.clear()
            yield newest.pop() if newest else None
        reading.result()
    finally:
        stop.set()
        reader.join(STALE_SECONDS)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("source", help="a camera index, a URL, a GStreamer pipeline or a video")
    add("--link", default="udpin:127.0.0.1:14560", help="udpin:HOST:PORT, udpout:, tcp: or a serial port")
    add("--baud", type=int, default=115200, help="of a serial port")
    add("--system", type=int, default=1, help="the vehicle's system id")
    add("--component", type=int, default=mavlink.MAV_COMP_ID_CAMERA, help="this camera's component id")
    add("--manager", type=int, default=mavlink.MAV_COMP_ID_AUTOPILOT1, help="the gimbal manager's")
    add("--box", type=float, nargs=4, metavar=("X", "Y", "W", "H"), help="start on the first frame")
    add("--field-of-view", type=float, default=Steering.field_of_view, help="horizontal, in degrees")
    add("--delay", type=float, default=0.1, help="seconds from a frame's arrival to the gimbal's response")
    add("--gain", type=float, default=Steering.gain, help="degrees a second for each degree of error")
    add("--max-rate", type=float, default=Steering.max_rate, help="degrees a second")
    add("--model", help="a model folder, in place of the bundled one")
    return parser


def fly(arguments: argparse.Namespace) -> None:
    steering, box = Steering(arguments.field_of_view, arguments.gain, arguments.max_rate), arguments.box
    ids = arguments.system, arguments.component, arguments.manager
    with Tracker(arguments.model) as tracker:
        follower = Follower(tracker, steering, arguments.delay)
        # The link closes first, since that stops the gimbal.
        with (
            closing(arrivals(arguments.source)) as frames,
            closing(Link(follower, arguments.link, arguments.baud, *ids)) as link,
        ):
            _log.info("serving MAVLink on %s", arguments.link)
            for arrival in frames:
                if arrival:
                    follower.see(*arrival)
                    if box:
                        follower.start(box)
                        box = None
                link.serve()


def main() -> None:
    arguments = parser().parse_args()
    logging.basicConfig(format="%(message)s")
    _log.setLevel(logging.INFO)
    # A service's stop and a closed terminal must stop the gimbal, as Ctrl-C does. Under nohup, it goes on.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        fly(arguments)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except (OSError, ValueError, BackendError, NoPicture) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
