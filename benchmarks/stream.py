"""Memory and delay over an hour of a looped RTSP stream, fed faster than real time and dropped three times.

python -m benchmarks.stream [SPEED]. It uses the tests' server, small frames and a stand-in for the network.
"""

import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from statistics import median

import psutil

from prtt.video import EventLog, Stream, Update, VideoAnalysis
from tests.scenes import SceneDetector, scene
from tests.video.servers import RtspCamera

_HOUR, _PARTS = 3600, 12


def main(speed: float) -> None:
    detector = SceneDetector()
    detector.seen = deque(maxlen=1)
    loop = [scene(2 * abs(step - 50), holding=step < 50) for step in range(100)]
    with tempfile.TemporaryDirectory() as folder, closing(RtspCamera(Path(folder, "packets"), loop, speed)) as camera:
        stream, log = Stream(camera.url), EventLog(Path(folder, "events.csv"))
        leads: list[float] = []  # how far the wall clock is ahead of the frame just analysed
        least: dict[int, float] = {}  # of those, for each connection: a frame that did not wait
        part = 1

        def drop() -> None:
            camera.close()
            time.sleep(1)
            camera.start()

        def watch(update: Update) -> None:
            nonlocal part
            log.add(update.ended)
            now = update.result.time or 0.0
            lead = time.monotonic() - now / speed
            least[stream.reconnections] = min(lead, least.get(stream.reconnections, lead))
            leads.append(lead - least[stream.reconnections])
            if now >= part * _HOUR / _PARTS - 1:
                memory = psutil.Process().memory_info().rss / 1e6
                delay = f"delay {1000 * median(leads):.0f} ms, at most {1000 * max(leads):.0f}"
                print(f"{now / 60:3.0f} min  {memory:.1f} MB  {len(leads)} frames  {delay}", flush=True)
                if part in (3, 6, 9):
                    threading.Thread(target=drop).start()
                part += 1
                leads.clear()

        analysis = VideoAnalysis(detector, stream, until=_HOUR + 5, on_update=watch)
        deque(analysis, maxlen=0)
        written = len(log.path.read_text().splitlines()) - 1
        print(f"{stream.reconnections} reconnections, {written} events written, warning: {analysis.warning}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 20)
