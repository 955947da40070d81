"""An RTSP camera on loopback: Basic authentication, and JPEG over RTP (RFC 2435) on the same connection."""

import base64
import contextlib
import re
import socket
import socketserver
import struct
import threading

import cv2

PASSWORD = "s3cret-Pa55"
_QUALITY = 85  # under 100, both ends derive the quantization tables from this
_DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 26\r\na=control:video\r\n"
)


class Camera(socketserver.ThreadingTCPServer):
    """Plays `picture(n)` at 100 FPS, for n up to `limit`, which a test may raise. `sent` is the last n."""

    daemon_threads = True

    def __init__(self, picture):
        super().__init__(("127.0.0.1", 0), _Session)
        self.picture, self.sent, self.limit, self.sessions = picture, 0, 10**9, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"rtsp://admin:{PASSWORD}@{self.address}/live"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def drop(self):
        while self.sessions:
            with contextlib.suppress(OSError):
                self.sessions.pop().shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.drop()
        self.server_close()


class _Session(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.sessions.append(self.connection)
        with contextlib.suppress(OSError):
            while request := self._read_request():
                if self._answer(request) == "PLAY":
                    self._play()

    def _read_request(self):
        lines = []
        while line := self.rfile.readline().strip():
            lines.append(line.decode())
        return "\n".join(lines)

    def _answer(self, request):
        method, status, headers, body = request.split()[0], "200 OK", ["Session: 1"], ""
        if base64.b64encode(f"admin:{PASSWORD}".encode()).decode() not in request:
            method, status, headers = None, "401 Unauthorized", ['WWW-Authenticate: Basic realm="test"']
        elif method == "DESCRIBE":
            headers, body = ["Content-Type: application/sdp"], _DESCRIPTION
        elif method == "SETUP" and "RTP/AVP/TCP" not in request:
            status = "461 Unsupported Transport"
        elif method == "SETUP":
            headers.append("Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
        headers += [re.search(r"CSeq: \d+", request)[0], f"Content-Length: {len(body)}"]
        self.wfile.write("\r\n".join([f"RTSP/1.0 {status}", *headers, "", body]).encode())
        return method

    def _play(self):
        camera, packets = self.server, 0
        while self.connection in camera.sessions and not threading.Event().wait(0.01):
            if camera.sent < camera.limit:
                for packet in _packets(camera.picture(camera.sent + 1), camera.sent * 900, packets):
                    self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
                    packets += 1
                camera.sent += 1


def _packets(frame, stamp, first):
    jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
    scan = jpeg[jpeg.index(b"\xff\xda\x00\x0c") + 14 : -2]
    for number, offset in enumerate(range(0, len(scan), 8000), first):
        marker = 0x80 * (offset + 8000 >= len(scan))
        rtp = struct.pack(">BBHII", 0x80, marker | 26, number % 2**16, stamp, 1)
        header = struct.pack(">IBBBB", offset, 1, _QUALITY, frame.shape[1] // 8, frame.shape[0] // 8)
        yield rtp + header + scan[offset : offset + 8000]
