"""One run of `prtt predict`: each source through the detector and to every output, one at a time."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from importlib.metadata import version
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from prtt.batch.journal import Journal, open_journal
from prtt.batch.jsonl import join_lines, write_lines
from prtt.batch.outputs import Outputs, save_picture
from prtt.batch.report import Report
from prtt.batch.sources import CAMERA_PREFIX, Source
from prtt.core.errors import PrttError
from prtt.core.interactions import Result
from prtt.drawing.interactions import draw
from prtt.runtime.processes import ProcessGroup
from prtt.video import Camera, Clip, Event, VideoAnalysis, draw_timeline, write_events

if TYPE_CHECKING:
    from prtt.inference.detector import Detector


class _Job(NamedTuple):
    source: Source
    key: str | None  # in the journal
    finished: bool  # by an earlier run


class Batch:
    """A source that cannot be read is reported and skipped. A wrong option or a failed write ends the run."""

    _journal: Journal
    _write_line: Callable[[str], None]

    def __init__(
        self,
        detector: Detector,
        options: dict[str, Any],
        video_options: dict[str, Any],
        outputs: Outputs,
        report: Report,
    ) -> None:
        self._detector, self._options, self._video_options = detector, options, video_options
        self._outputs, self._report = outputs, report
        self._events: list[Event] = []
        self._videos = self._read = 0

    def run(self, sources: Sequence[Source], processes: ProcessGroup) -> None:
        """Each process takes a run of the sources, and the first writes what belongs to all."""
        outputs = self._outputs
        settings = [version("prtt-hoi"), self._detector.fingerprint, self._options, self._video_options]
        part = outputs.part(processes.rank) if processes.size > 1 else None
        # A journal stays until all have finished, or a stopped run would lose the work of the quickest.
        with open_journal(part or outputs.jsonl_file, settings) as self._journal:
            if part is not None:
                part.unlink(missing_ok=True)
            with write_lines(outputs.jsonl if part is None else str(part)) as self._write_line:
                self._sources(processes.share(sources))
                events, videos = processes.joined(self._events), sum(processes.gather(self._videos))
                for path in outputs.events if videos and processes.leads else ():
                    write_events(path, events)
            read = sum(processes.gather(self._read))
            if processes.leads and part is not None and outputs.jsonl_file is not None:
                join_lines(filter(None, map(outputs.part, range(processes.size))), outputs.jsonl_file)
            processes.wait()
        written = [outputs.jsonl_file, outputs.draw, *(outputs.events if videos else ())]
        if processes.leads and read and any(written):
            places = ", ".join(str(path) for path in written if path)
            self._report.note(f"Wrote results for {read} of {len(sources)} sources to {places}")
        processes.wait()

    def _sources(self, sources: Sequence[Source]) -> None:
        jobs = [self._job(source) for source in sources]
        if finished := sum(job.finished for job in jobs):
            self._report.note(f"Continuing an earlier run: {finished} of {len(jobs)} files are done.")
        with self._report.progress(len(jobs)):
            # Photos in a row go to the detector together, so that it can decode ahead.
            for new_photos, group in groupby(jobs, lambda job: job.source.kind == "photo" and not job.finished):
                if new_photos:
                    self._photos(list(group))
                    continue
                for job in group:
                    (self._replay if job.finished else self._video)(job)
                    self._report.advance()

    def _job(self, source: Source) -> _Job:
        key = None if source.kind == "camera" else self._journal.key(source.name)
        return _Job(source, key, self._journal.has(key, self._outputs.drawings(source)))

    def _replay(self, job: _Job) -> None:
        for line in self._journal.lines(job.key):
            self._write_line(line)
        self._events += [Event(**record) for record in self._journal.events(job.key)]
        self._videos += job.source.kind != "photo"
        self._read += 1

    def _photos(self, jobs: Sequence[_Job]) -> None:
        results = self._detector.predict_many((job.source.name for job in jobs), **self._options)
        for job, result in zip(jobs, results, strict=True):
            if isinstance(result, PrttError):
                self._report.problem(str(result))
            else:
                self._photo(job, result)
            self._report.advance()

    def _photo(self, job: _Job, result: Result) -> None:
        drawings = self._outputs.drawings(job.source)
        for path in drawings:
            try:
                picture = draw(job.source.name, result.interactions)
            except PrttError as error:  # the file has gone since it was first read
                self._report.problem(str(error))
                return
            save_picture(picture, path)
        self._journal.begin(job.key)
        self._record(job, result)
        self._journal.finish(job.key, drawings)
        self._report.result(result)
        self._read += 1

    def _video(self, job: _Job) -> None:
        name, live = job.source.name, job.source.kind == "camera"
        try:
            source = Camera(name.removeprefix(CAMERA_PREFIX)) if live else Clip(name)
        except PrttError as error:
            self._report.problem(str(error))
            return
        drawings = self._outputs.drawings(job.source)
        options = self._options | self._video_options
        analysis = VideoAnalysis(self._detector, source, annotate=next(iter(drawings), None), **options)
        length = min(filter(None, [source.duration, options["until"]]), default=None)
        self._journal.begin(job.key)
        with _ctrl_c_calls(analysis.stop) if live else nullcontext(), closing(iter(analysis)) as results:
            for result in results:
                self._record(job, result)
                self._report.within(min(analysis.duration / length, 1) if length else 0)
                if live:
                    self._report.result(result)
        events = analysis.events
        if drawings:
            save_picture(draw_timeline(events, analysis.duration), drawings[1])
        self._report.events(name, events)
        self._events += events
        self._videos += 1
        self._read += 1
        if analysis.warning:
            self._report.problem(analysis.warning, "warning")
        else:
            self._journal.finish(job.key, drawings, [event.to_dict() for event in events])

    def _record(self, job: _Job, result: Result) -> None:
        if self._outputs.jsonl is not None:
            line = result.to_json()
            self._write_line(line)
            self._journal.add(job.key, line)


@contextmanager
def _ctrl_c_calls(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C is how a camera's run normally ends, so its files are finished. A second one interrupts."""

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        stop()

    usual = signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
