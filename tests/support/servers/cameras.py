"""Network cameras on loopback. Each connection gets the next of their `sessions`, a list of frames, and is then cut."""

import base64
import re
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import av
from loopback import serving
from square_finder import encoded

LOGIN = "viewer:made%2Fup"
_AUTHORIZATION = f"Basic {base64.b64encode(b'viewer:made/up').decode()}"
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="camera"'}
RATE = 25
_SDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


class _MotionJpeg:
    def __init__(self, sessions):
        self.sessions = list(sessions)

    def answer(self, handler, _):
        if handler.headers["Authorization"] != _AUTHORIZATION:
            return handler.reply(401, headers=_CHALLENGE)
        if not self.sessions:
            return handler.reply(503)
        handler.close_connection = True
        with suppress(ConnectionError):
            handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
            for pixels in self.sessions.pop(0):
                jpeg = encoded(pixels, "JPEG", quality=95)
                headers = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                handler.wfile.write(headers.encode() + jpeg + b"\r\n")
                time.sleep(1 / RATE)
        return None


class _Rtsp(socketserver.StreamRequestHandler):
    """H.264 in RTP, within the RTSP connection. The frames are so small that none needs splitting."""

    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            while self.server.sessions and (request := "".join(iter(self._line, ""))):
                method = request.split()[0]
                headers = {"CSeq": re.search(r"CSeq: (\d+)", request)[1]}
                if _AUTHORIZATION not in request:
                    self._reply("401 Unauthorized", headers | _CHALLENGE)
                    continue
                if method == "SETUP":
                    headers |= {"Session": "1", "Transport": "RTP/AVP/TCP;unicast;interleaved=0-1"}
                self._reply("200 OK", headers, _SDP if method == "DESCRIBE" else "")
                if method == "PLAY":
                    return self._play(self.server.sessions.pop(0))
        return None

    def _line(self):
        return self.rfile.readline().decode().lstrip("\r\n")

    def _reply(self, status, headers, body=""):
        lines = [f"{name}: {value}\r\n" for name, value in (headers | {"Content-Length": len(body)}).items()]
        self.wfile.write(f"RTSP/1.0 {status}\r\n{''.join(lines)}\r\n{body}".encode())

    def _play(self, frames):
        encoder = av.CodecContext.create("libx264", "w")
        encoder.height, encoder.width, _ = frames[0].shape
        encoder.pix_fmt, encoder.framerate, encoder.options = "yuv420p", RATE, {"tune": "zerolatency"}
        sequence = 0
        for index, pixels in enumerate(frames):
            [packet] = encoder.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24"))
            for unit in re.split(b"\0?\0\0\1", bytes(packet))[1:]:
                rtp = struct.pack("!BBHII", 0x80, 96, sequence, index * 90_000 // RATE, 1) + unit
                self.wfile.write(struct.pack("!cBH", b"$", 0, len(rtp)) + rtp)
                sequence += 1
            time.sleep(1 / RATE)


@contextmanager
def camera(scheme, *sessions):
    """Its host and port. It wants LOGIN."""
    if scheme == "http":
        with serving(_MotionJpeg(sessions)) as address:
            yield address.removeprefix("http://")
        return
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Rtsp) as server:
        server.sessions = list(sessions)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
