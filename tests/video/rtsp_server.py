"""GStreamer's RTSP server on loopback, playing H.264 frames in a loop. It runs in the system's Python.

rtsp_server.py FOLDER_OF_PACKETS PORT SPEED USER PASSWORD; it prints its port. The packets are 0.1 s apart.
"""

import sys
import threading
import time
from itertools import cycle
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

folder, port, speed, user, password = sys.argv[1:]
packets = [path.read_bytes() for path in sorted(Path(folder).iterdir())]


def feed(source):
    began = time.monotonic()
    for number, packet in enumerate(cycle(packets)):
        time.sleep(max(began + number / 10 / float(speed) - time.monotonic(), 0))
        buffer = Gst.Buffer.new_wrapped(packet)
        buffer.pts = number * Gst.SECOND // 10
        if source.emit("push-buffer", buffer) != Gst.FlowReturn.OK:
            return


def configure(factory, media):
    media.connect("new-state", lambda *_: media.set_rate_control(False))  # the feeder sets the pace
    source, feeders = media.get_element().get_by_name("source"), []

    def start(*_):
        if not feeders:
            feeders.append(threading.Thread(target=feed, args=[source], daemon=True))
            feeders[0].start()

    source.connect("need-data", start)


Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory(protocols=GstRtsp.RTSPLowerTrans.TCP)
factory.set_launch(
    "appsrc name=source is-live=true format=time caps=video/x-h264,stream-format=byte-stream,alignment=au "
    "! rtph264pay name=pay0 pt=96"
)
factory.connect("media-configure", configure)
permissions, token, auth = GstRtspServer.RTSPPermissions(), GstRtspServer.RTSPToken(), GstRtspServer.RTSPAuth()
for permission in ("media.factory.access", "media.factory.construct"):
    permissions.add_permission_for_role("viewer", permission, True)
factory.set_permissions(permissions)
token.set_string("media.factory.role", "viewer")
auth.add_basic(GstRtspServer.RTSPAuth.make_basic(user, password), token)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(auth)
server.get_mount_points().add_factory("/dock", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
