"""Servers on loopback that stand for a camera and a web site."""

import subprocess
import threading
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PASSWORD = "s3cret-Horse"
_SYSTEM_PYTHON = "/usr/bin/python3"
_CHECK = "import gi; gi.require_version('GstRtspServer', '1.0'); from gi.repository import Gst; Gst.init(None); \
assert Gst.ElementFactory.find('rtph264pay')"


def has_rtsp_server():
    return (
        Path(_SYSTEM_PYTHON).exists()
        and not subprocess.run([_SYSTEM_PYTHON, "-c", _CHECK], capture_output=True).returncode
    )


class RtspCamera:
    """Plays `images` in a loop, ten to a second of video, at `speed` times real time."""

    def __init__(self, folder, images, speed=1):
        import av

        encoder = av.CodecContext.create("libx264", "w")
        encoder.width, encoder.height, encoder.pix_fmt = *images[0].size, "yuv420p"
        encoder.time_base, encoder.options = Fraction(1, 10), {"preset": "ultrafast", "crf": "12", "g": "5"}
        packets = [
            packet for image in [*images, None] for packet in encoder.encode(image and av.VideoFrame.from_image(image))
        ]
        folder.mkdir()
        for number, packet in enumerate(packets):
            (folder / f"{number:06}").write_bytes(bytes(packet))
        self._folder, self._speed, self.port = folder, speed, 0
        self.start()

    @property
    def url(self):
        return f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.port}/dock"

    def start(self):
        script = Path(__file__).with_name("rtsp_server.py")
        command = [_SYSTEM_PYTHON, "-I", script, self._folder, self.port, self._speed, "admin", PASSWORD]
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())

    def close(self):
        self.process.kill()
        self.process.communicate()


@contextmanager
def web_server(folder, routes=None, tls=None):
    """Yields the address of the files in `folder`. `routes` maps a path to a function that writes its answer."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):  # the client has had enough
                (routes or {}).get(self.path, SimpleHTTPRequestHandler.do_GET)(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), lambda *request: Handler(*request, directory=folder)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
