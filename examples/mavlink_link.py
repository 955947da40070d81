"""A MAVLink camera component: it takes tracking commands, and sends its status and a gimbal's rates."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pymavlink import mavutil
from pymavlink.dialects.v20 import common as mavlink

NAN = math.nan
_HEARTBEAT_SECONDS, _STATUS_SECONDS, _RATES_SECONDS = 1.0, 0.1, 0.1
_MOST_READS = 100  # in one turn, so that a busy link cannot starve the tracker
_UNCHANGED, _RELEASE = -1, -3  # in MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE
_LEVEL = mavlink.GIMBAL_MANAGER_FLAGS_ROLL_LOCK | mavlink.GIMBAL_MANAGER_FLAGS_PITCH_LOCK

_log = logging.getLogger("gimbal")


class Status(NamedTuple):
    flags: int  # CAMERA_TRACKING_STATUS_FLAGS
    corners: Sequence[float] = (NAN,) * 4  # left, top, right and bottom, from 0 to 1


class NoPicture(Exception):
    """There is no fresh frame to start on."""


class Camera(Protocol):
    """What the link serves."""

    size: tuple[int, int]  # zeros before the first frame

    def start(self, place: Sequence[float]) -> None:
        """Start on a point or a box in px. Raises ValueError or NoPicture, and then changes nothing."""

    def stop(self) -> None: ...
    def status(self) -> Status | None:
        """None while there is no target."""

    def rates(self) -> tuple[float, float]:
        """Pan and tilt, in degrees a second."""


class Link:
    """Holds the gimbal only while there is a target. Its one command is MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE."""

    def __init__(
        self,
        camera: Camera,
        address: str,
        baud: int = 115200,
        system: int = 1,
        component: int = mavlink.MAV_COMP_ID_CAMERA,
        manager: int = mavlink.MAV_COMP_ID_AUTOPILOT1,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`address` is pymavlink's. `system` is the vehicle's id, and `manager` its gimbal manager's component."""
        if not all(1 <= number <= 255 for number in (system, component, manager)):
            raise ValueError(f"MAVLink ids are 1 to 255; received {system}, {component} and {manager}")
        if Path(address).is_file():  # pymavlink would replay it, or run it
            raise ValueError(f"the link must be a socket or a serial port; {address} is a file")
        self._camera, self._system, self._component, self._manager = camera, system, component, manager
        self._port = mavutil.mavlink_connection(address, baud, autoreconnect=True, retries=1)
        # The port's own codec starts in MAVLink 1, which has none of these messages.
        self._mav = mavlink.MAVLink(self._port, system, component)
        self._mav.robust_parsing = True
        self._clock, self._boot = clock, clock()
        self._last_sent: dict[str, float] = {}
        self._status_seconds = _STATUS_SECONDS
        self._mode = mavlink.CAMERA_TRACKING_MODE_RECTANGLE
        self._steering = self._awaits_control = False
        self._rates = (0.0, 0.0)
        self._reports = {
            mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION: self._send_information,
            mavlink.MAVLINK_MSG_ID_CAMERA_SETTINGS: self._send_settings,
            mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS: self._send_status,
        }

    def serve(self) -> None:
        """Answer what has arrived and send what is due, without waiting. Call it many times a second.

        Raises OSError if a connection has dropped and cannot be made again.
        """
        for _ in range(_MOST_READS):
            if not (data := self._read()):
                break
            for message in self._mav.parse_buffer(data) or ():
                self._receive(message)
        if self._is_due("heartbeat", _HEARTBEAT_SECONDS):
            self._mav.heartbeat_send(
                mavlink.MAV_TYPE_CAMERA, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE
            )
        if self._camera.status() is None:
            self._let_go()
        else:
            self._steer()

    def close(self) -> None:
        self._camera.stop()
        self._let_go()
        with suppress(AttributeError):  # pymavlink has no socket left after failing to reconnect
            self._port.close()

    def _read(self) -> bytes:
        try:
            return self._port.recv(4096)
        except OSError as error:
            raise OSError(f"the MAVLink link is down: {error}") from None

    def _steer(self) -> None:
        if not self._steering:
            self._steering = self._awaits_control = True
        # Asked only until it is answered, so that an operator who takes the gimbal back keeps it.
        if self._awaits_control and self._is_due("control", _HEARTBEAT_SECONDS):
            self._configure(self._system, self._component)
        rates = self._camera.rates()
        if self._is_due("rates", _RATES_SECONDS) or rates != self._rates:
            self._send_rates(rates)
        if self._is_due("status", self._status_seconds):
            self._send_status()

    def _let_go(self) -> None:
        if self._steering:
            self._steering = False
            for _ in range(3):  # nothing acknowledges these, and a gimbal that misses them keeps turning
                self._send_rates((0.0, 0.0))
            self._configure(_RELEASE, _RELEASE)
            self._send_status()

    def _is_due(self, name: str, seconds: float) -> bool:
        now = self._clock()
        if due := seconds < math.inf and now - self._last_sent.get(name, -math.inf) >= seconds:
            self._last_sent[name] = now
        return due

    def _receive(self, message: Any) -> None:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if kind not in ("COMMAND_LONG", "COMMAND_INT", "COMMAND_ACK"):
            return
        if message.target_system not in (0, self._system) or message.target_component not in (
            0,
            self._component,
        ):
            return
        if kind == "COMMAND_ACK":
            asked = message.command == mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE
            if asked and sender == (self._system, self._manager):
                self._awaits_control = message.result == mavlink.MAV_RESULT_TEMPORARILY_REJECTED
                if message.result != mavlink.MAV_RESULT_ACCEPTED:
                    _log.warning("the gimbal manager refused control, with MAV_RESULT %d", message.result)
            return
        parameters, report = [message.param1, message.param2, message.param3, message.param4], None
        try:
            result, report = self._obey(message.command, parameters)
        except (NoPicture, ValueError) as error:
            _log.warning("command %d refused: %s", message.command, error)
            early = isinstance(error, NoPicture)
            result = mavlink.MAV_RESULT_TEMPORARILY_REJECTED if early else mavlink.MAV_RESULT_DENIED
        # A broadcast that is not for cameras, such as one to arm, is the autopilot's to answer.
        if result != mavlink.MAV_RESULT_UNSUPPORTED or message.target_component:
            self._mav.command_ack_send(message.command, result, 0, 0, *sender)
        if report:
            report()

    def _obey(self, command: int, parameters: list[float]) -> tuple[int, Callable[[], None] | None]:
        """Return the MAV_RESULT, and what sends the message that must follow it."""
        first, second, *_ = parameters
        report = None
        match command:
            case mavlink.MAV_CMD_CAMERA_TRACK_POINT:
                # The radius is left out: the tracker finds the object's extent itself.
                self._start(self._to_pixels(parameters[:2]), mavlink.CAMERA_TRACKING_MODE_POINT)
            case mavlink.MAV_CMD_CAMERA_TRACK_RECTANGLE:
                left, top, right, bottom = self._to_pixels(parameters)
                self._start((left, top, right - left, bottom - top), mavlink.CAMERA_TRACKING_MODE_RECTANGLE)
            case mavlink.MAV_CMD_CAMERA_STOP_TRACKING:
                self._camera.stop()
            case mavlink.MAV_CMD_REQUEST_MESSAGE if first in self._reports:
                report = self._reports[first]
            case mavlink.MAV_CMD_REQUEST_CAMERA_INFORMATION:
                report = self._send_information
            case mavlink.MAV_CMD_SET_MESSAGE_INTERVAL if (
                first == mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS
            ):
                if not (second == -1 or 0 <= second < math.inf):
                    raise ValueError(f"an interval is in microseconds, or -1 for never; received {second}")
                self._status_seconds = math.inf if second == -1 else second / 1e6 or _STATUS_SECONDS
            case _:
                return mavlink.MAV_RESULT_UNSUPPORTED, None
        return mavlink.MAV_RESULT_ACCEPTED, report

    def _to_pixels(self, shares: list[float]) -> list[float]:
        if not all(0 <= share <= 1 for share in shares):
            raise ValueError(f"coordinates run from 0 to 1; received {shares}")
        # 1 is a valid share, but the frame's far edge is just outside it.
        return [share * (side - 1e-3) for share, side in zip(shares, self._camera.size * 2, strict=False)]

    def _start(self, place: Sequence[float], mode: int) -> None:
        self._camera.start(place)
        self._mode, self._awaits_control = mode, True
        self._last_sent.pop("control", None)

    def _configure(self, system: int, component: int) -> None:
        command = mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE
        self._mav.command_long_send(
            self._system, self._manager, command, 0, system, component, _UNCHANGED, _UNCHANGED, 0, 0, 0
        )

    def _send_rates(self, rates: tuple[float, float]) -> None:
        self._rates = rates
        yaw_rate, pitch_rate = map(math.radians, rates)
        self._mav.gimbal_manager_set_pitchyaw_send(
            self._system, self._manager, _LEVEL, 0, NAN, NAN, pitch_rate, yaw_rate
        )

    def _send_status(self) -> None:
        status = self._camera.status()
        flags, corners = status or Status(mavlink.CAMERA_TRACKING_STATUS_FLAGS_IDLE)
        mode = self._mode if status else mavlink.CAMERA_TRACKING_MODE_NONE
        left, top, right, bottom = corners
        fields = [NAN] * 3 + [*corners]
        if mode == mavlink.CAMERA_TRACKING_MODE_POINT:
            width, height = self._camera.size
            radius = max(right - left, (bottom - top) * height / width) / 2  # as a share of the width
            fields = [(left + right) / 2, (top + bottom) / 2, radius] + [NAN] * 4
        self._mav.camera_tracking_image_status_send(
            flags, mode, mavlink.CAMERA_TRACKING_TARGET_DATA_IN_STATUS, *fields
        )

    def _send_information(self) -> None:
        names = (name.ljust(32, b"\0") for name in (b"siamedge", b"tracker"))
        flags = mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_POINT | mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_RECTANGLE
        self._mav.camera_information_send(
            self._milliseconds(), *names, 0, NAN, NAN, NAN, *self._camera.size, 0, flags, 0, b""
        )

    def _send_settings(self) -> None:
        self._mav.camera_settings_send(self._milliseconds(), mavlink.CAMERA_MODE_VIDEO, NAN, NAN)

    def _milliseconds(self) -> int:
        return int(1000 * (self._clock() - self._boot)) % 2**32
