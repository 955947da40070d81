"""The gimbal example over UDP on loopback, with a clock that the tests turn."""

import json
import math
import queue
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from siamedge import Tracker
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.video import read_frames
from siamedge.steering import Steering, focal_length
from tests.video_support.footage import is_on, panning, write_video

mavlink = pytest.importorskip("pymavlink.dialects.v20.common", reason="needs pymavlink")
gimbal = pytest.importorskip("gimbal")

(FRAME,), (BOX,) = panning(1)
SIZE = FRAME.shape[1::-1]
CORNERS = np.divide([*BOX[:2], *(BOX[:2] + BOX[2:])], SIZE * 2).tolist()
CAMERA, RATES, STATUS = 100, "GIMBAL_MANAGER_SET_PITCHYAW", "CAMERA_TRACKING_IMAGE_STATUS"
# By number, from MAVLink's common.xml, so that a wrong name in the example cannot pass.
POINT, RECTANGLE, STOP, CONFIGURE, REQUEST, INTERVAL, ARM = 2004, 2005, 2010, 1001, 512, 511, 400
ACCEPTED, TEMPORARILY_REJECTED, DENIED, UNSUPPORTED = range(4)
IDLE, ACTIVE, ERROR, COASTING = 0, 1, 2, 8


class Station:
    """A ground station and a gimbal manager, on one port."""

    def __init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.address, self.heard = f"udpout:127.0.0.1:{self.socket.getsockname()[1]}", []
        self.mav = mavlink.MAVLink(self, 255, 190)

    def write(self, packet):
        self.socket.sendto(packet, self.peer)

    def listen(self, seconds=0):
        before = len(self.heard)
        while select.select([self.socket], [], [], seconds if len(self.heard) == before else 0)[0]:
            packet, self.peer = self.socket.recvfrom(4096)
            self.heard += self.mav.parse_buffer(packet)
        return self.heard[before:]

    def all(self, kind):
        return [message for message in self.heard if message.get_type() == kind]

    @property
    def rates(self):
        return self.all(RATES)[-1].yaw_rate, self.all(RATES)[-1].pitch_rate


class Rig(Station):
    """A station with the example at its other end."""

    def __init__(self, tracker):
        super().__init__()
        self.now = 0.0
        self.follower = gimbal.Follower(tracker, Steering(), 0.03, lambda: self.now)
        self.link = gimbal.Link(self.follower, self.address, clock=lambda: self.now)
        self.turn()

    def turn(self, frame=None, seconds=0.11):
        self.now += seconds
        if frame is not None:
            self.follower.see(self.now, frame)
        self.link.serve()
        return self.listen()

    def command(self, command, *parameters, to=(1, CAMERA)):
        """The result, or None if there was no answer."""
        self.mav.command_long_send(*to, command, 0, *[*parameters, *[0] * 7][:7])
        answers = [message for message in self.turn(seconds=0.001) if message.get_type() == "COMMAND_ACK"]
        assert all(
            (one.command, one.target_system, one.target_component) == (command, 255, 190) for one in answers
        )
        return answers[0].result if answers else None

    def follow(self):
        self.turn(FRAME)
        assert self.command(RECTANGLE, *CORNERS) == ACCEPTED
        self.turn(FRAME)
        assert self.rates[0] > 0


@pytest.fixture(scope="module")
def tracker():
    with Tracker(backend="onnxruntime") as tracker:
        yield tracker


@pytest.fixture
def rig(tracker):
    rig = Rig(tracker)
    with rig.socket, closing(rig.link):
        yield rig
    # Whatever a test did, nothing went out that could arm or move the vehicle.
    assert {message.command for message in rig.all("COMMAND_LONG")} <= {CONFIGURE}
    kinds = {message.get_type() for message in rig.heard if not message.get_type().startswith("CAMERA_")}
    assert kinds <= {"HEARTBEAT", "COMMAND_ACK", "COMMAND_LONG", RATES}


def test_a_simulated_gimbal_centers_the_target(rig):
    world, target = next(read_frames(DEMO_CLIP)), np.add(DEMO_BOX[:2], np.divide(DEMO_BOX[2:], 2))
    aim = target + np.array([-90, 40])
    rig.turn(cv2.getRectSubPix(world, (320, 240), tuple(aim)))
    low = DEMO_BOX[:2] - aim + (160, 120)
    assert rig.command(RECTANGLE, *np.divide([*low, *(low + DEMO_BOX[2:])], (320, 240) * 2)) == ACCEPTED
    for _ in range(40):
        rig.turn(cv2.getRectSubPix(world, (320, 240), tuple(aim)), 1 / 30)
        aim += np.multiply(rig.rates, (1, -1)) * focal_length(320, 60) / 30
    assert np.abs(aim - target).max() < 20  # from 90; trackers differ on where a walker's middle is
    last = rig.all(RATES)[-1]
    assert (
        math.isnan(last.pitch)
        and math.isnan(last.yaw)
        and (last.target_system, last.target_component) == (1, 1)
    )


def test_the_status_gives_the_rectangle_or_the_point(rig):
    rig.follow()
    status = rig.all(STATUS)[-1]
    left, top, right, bottom = np.multiply(
        [status.rec_top_x, status.rec_top_y, status.rec_bottom_x, status.rec_bottom_y], SIZE * 2
    )
    assert (status.tracking_status, status.tracking_mode) == (ACTIVE, 2) and math.isnan(status.point_x)
    assert is_on((left, top, right - left, bottom - top), BOX)

    assert rig.command(POINT, *(BOX[:2] + BOX[2:] / 2) / SIZE) == ACCEPTED
    rig.turn()
    status = rig.all(STATUS)[-1]
    assert status.tracking_mode == 1 and status.radius > 0 and math.isnan(status.rec_top_x)
    assert CORNERS[0] < status.point_x < CORNERS[2] and CORNERS[1] < status.point_y < CORNERS[3]
    assert rig.command(POINT, 1, 1) == ACCEPTED


def test_rates_are_zero_a_second_after_a_loss(rig):
    rig.follow()
    for _ in range(5):
        rig.turn(0 * FRAME)
    assert rig.rates[0] > 0 and rig.all(STATUS)[-1].tracking_status == ACTIVE | COASTING
    for _ in range(4):
        rig.turn(0 * FRAME)
    rig.turn(seconds=0.02)  # between frames
    assert rig.rates == (0, 0)
    rig.turn(0 * FRAME)
    assert rig.all(STATUS)[-1].tracking_status == ERROR


@pytest.mark.parametrize("frame", [None, FRAME[:4]], ids=["none", "refused"])
def test_rates_are_zero_while_frames_stop(rig, frame):
    rig.follow()
    rig.turn(frame, gimbal.STALE_SECONDS + 0.01)
    assert rig.rates == (0, 0) and rig.all(STATUS)[-1].tracking_status == ERROR
    assert rig.command(POINT, 0.5, 0.5) == TEMPORARILY_REJECTED
    rig.turn(FRAME)
    assert rig.rates[0] > 0


def test_the_gimbal_is_held_only_while_there_is_a_target(rig):
    rig.turn(FRAME)
    assert {message.get_type() for message in rig.heard} == {"HEARTBEAT"}
    rig.follow()
    rig.turn(FRAME, 1)  # unanswered, so it asks again
    mavlink.MAVLink(rig, 1, 1).command_ack_send(CONFIGURE, ACCEPTED, 0, 0, 1, CAMERA)
    rig.turn(FRAME, 1)
    assert rig.command(STOP) == ACCEPTED
    asked = [(message.param1, message.param2, message.param3) for message in rig.all("COMMAND_LONG")]
    assert asked == [(1, CAMERA, -1), (1, CAMERA, -1), (-3, -3, -1)]
    assert rig.rates == (0, 0) and rig.all(STATUS)[-1].tracking_status == IDLE
    assert {message.get_type() for message in rig.turn(FRAME, 1)} == {"HEARTBEAT"}


def test_bad_input_is_refused_and_tracking_goes_on(rig):
    assert rig.command(POINT, 0.5, 0.5) == TEMPORARILY_REJECTED
    rig.follow()
    rig.write(b"not MAVLink")
    for command in [
        (POINT, math.nan, 0.5),
        (POINT, 0.5, 1.1),
        (RECTANGLE, 0.6, 0.6, 0.4, 0.4),
        (INTERVAL, 275, -5),
    ]:
        assert rig.command(*command) == DENIED
    assert rig.command(ARM, 1) == rig.command(REQUEST, math.nan) == UNSUPPORTED
    assert (
        rig.command(ARM, 1, to=(1, 0))
        is rig.command(STOP, to=(2, CAMERA))
        is rig.command(STOP, to=(1, 101))
        is None
    )
    rig.turn(FRAME)
    assert rig.rates[0] > 0 and rig.all(STATUS)[-1].tracking_mode == 2


def test_the_camera_describes_itself_and_its_status_can_be_silenced(rig):
    rig.follow()
    assert rig.command(REQUEST, 259) == rig.command(INTERVAL, 275, -1) == ACCEPTED
    (information,) = rig.all("CAMERA_INFORMATION")
    assert (information.flags, information.resolution_h, information.resolution_v) == (512 | 1024, *SIZE)
    assert STATUS not in {message.get_type() for message in rig.turn(FRAME, 1)}


def test_the_default_link_only_listens_on_loopback():
    assert gimbal.parser().parse_args(["0"]).link.startswith("udpin:127.0.0.1:")


@pytest.fixture
def script(tmp_path):
    """`script(link, *options)` starts the example on a minute of one still picture."""
    processes, video = [], write_video(tmp_path / "still.avi", [FRAME] * 300, fps=5)

    def start(link, *options, source=video):
        command = [sys.executable, gimbal.__file__, source, "--link", link, *map(str, options)]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_the_script_stops_the_gimbal_when_it_is_terminated(script):
    with (station := Station()).socket:
        process = script(station.address, "--box", *BOX)
        while not (station.all(RATES) and station.rates[0] > 0):
            assert station.listen(60)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130
        station.listen()
    assert station.rates == (0, 0) and station.all("COMMAND_LONG")[-1].param1 == -3


def test_the_script_names_a_missing_source(script):
    with (station := Station()).socket:
        process = script(station.address, source="missing.mp4")
        assert (
            "missing.mp4" in process.communicate(timeout=60)[1].splitlines()[-1] and process.returncode == 1
        )


def test_a_connection_that_is_gone_for_good_is_a_clear_error(tracker):
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = gimbal.Link(
            gimbal.Follower(tracker, Steering(), 0), f"tcp:127.0.0.1:{server.getsockname()[1]}"
        )
    with pytest.raises(OSError, match="link is down"), closing(link):
        link.serve()


def test_a_file_is_no_link():
    with pytest.raises(ValueError, match="is a file"):
        gimbal.Link(SimpleNamespace(), __file__)


def test_mavsdk_finds_the_camera_and_picks_a_target(script):
    """MAVSDK is C++, and shares no code with pymavlink."""
    mavsdk = pytest.importorskip("mavsdk", "4", reason="needs MAVSDK")
    from mavsdk.plugins.camera import Camera
    from mavsdk.plugins.mavlink_direct import MavlinkDirect

    def wait_for(read):
        deadline = time.monotonic() + 60
        while not (value := read()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return value

    def hear(kind, **wanted):
        def read():
            name, fields = heard.get(timeout=60)
            return name == kind and all(test(fields[key]) for key, test in wanted.items()) and fields

        return wait_for(read)

    with (spare := Station()).socket:
        port = spare.socket.getsockname()[1]
    heard = queue.Queue()
    with mavsdk.Mavsdk(mavsdk.Configuration.create_manual(255, 190, True)) as station:
        station.add_any_connection(f"udpin://127.0.0.1:{port}")
        script(spare.address)
        (system,) = wait_for(station.get_systems)
        camera, direct = Camera(system), MavlinkDirect(system)
        direct.subscribe_message(
            "", lambda one, _: heard.put((one.message_name, json.loads(one.fields_json)))
        )
        (information,) = wait_for(lambda: camera.camera_list().cameras)
        assert (information.component_id, information.vendor_name) == (CAMERA, "siamedge")

        camera.track_rectangle(CAMERA, *CORNERS)
        status = hear(STATUS, tracking_mode=lambda mode: mode == 2)
        assert [status["rec_top_x"], status["rec_bottom_y"]] == pytest.approx(CORNERS[::3], abs=0.1)
        camera.track_point(CAMERA, *((BOX[:2] + BOX[2:] / 2) / SIZE).tolist(), 0.05)
        assert CORNERS[0] < hear(STATUS, tracking_mode=lambda mode: mode == 1)["point_x"] < CORNERS[2]
        camera.track_stop(CAMERA)
        assert hear(STATUS, tracking_mode=lambda mode: mode == 0)["tracking_status"] == IDLE
