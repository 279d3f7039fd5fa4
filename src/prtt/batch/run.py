"""One run of `prtt predict`: each source through the detector and to every output, one at a time."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from importlib.metadata import version
from itertools import groupby, tee
from typing import TYPE_CHECKING, Any, NamedTuple

from prtt.batch.journal import Journal, open_journal
from prtt.batch.lines import join_lines, write_lines
from prtt.batch.outputs import LineOutput, Outputs
from prtt.batch.report import Report
from prtt.batch.sources import Source
from prtt.batch.tally import Tally, photo_outcome, video_outcome
from prtt.core.detections import Detections
from prtt.core.errors import PrttError
from prtt.core.files import remove_partials_of
from prtt.drawing.encoding import save_picture
from prtt.result import Result
from prtt.runtime.processes import ProcessGroup

if TYPE_CHECKING:
    from prtt.formats.detections import DetectionFile
    from prtt.inference.detector import Detector
    from prtt.video import EventLog, Update


class _Job(NamedTuple):
    source: Source
    key: str | None  # in the journal
    finished: bool  # by an earlier run


class Batch:
    """A source that cannot be read is reported and skipped. A wrong option or a failed write ends the run."""

    _journal: Journal

    def __init__(
        self,
        detector: Detector,
        options: dict[str, Any],
        video_options: dict[str, Any],
        detections: DetectionFile | None,
        outputs: Outputs,
        report: Report,
        processes: ProcessGroup,
        timeout: float,
    ) -> None:
        self._timeout = timeout
        self._detector, self._options, self._video_options = detector, options, video_options
        self._detections, self._outputs, self._report, self._processes = detections, outputs, report, processes
        self._writers: list[tuple[LineOutput, Callable[[str], None]]] = []
        self._logs: list[EventLog] = []
        self._tally = Tally()

    def run(self, sources: Sequence[Source]) -> None:
        """Each process takes a run of the sources, and the first writes what belongs to all."""
        outputs, processes, lines = self._outputs, self._processes, self._outputs.lines
        shared, ours = processes.size > 1, processes.share(sources)
        settings = [version("prtt-hoi"), self._detector.fingerprint, self._options, self._video_options]
        files = [each.part(processes.rank) if shared else each.file for each in lines]
        # A journal stays until all have finished, or a stopped run would lose the work of the quickest.
        with open_journal(next(filter(None, files), None), [*settings, [x.option for x in lines]]) as self._journal:
            drawings = [path for source in ours for path in outputs.drawings(source)]
            remove_partials_of(drawings + outputs.files * processes.leads)
            with ExitStack() as stack:
                for each in lines:
                    if shared:
                        each.part(processes.rank).unlink(missing_ok=True)
                    target, header = (str(each.part(processes.rank)), "") if shared else (each.target, each.header)
                    self._writers.append((each, stack.enter_context(write_lines(target, header))))
                self._sources(ours)
                tally = sum(processes.gather(self._tally), Tally())
                read = tally.photos + tally.videos
                if read and processes.leads and (outputs.events or outputs.summary):
                    self._write_totals(tally)
            processes.wait()
            for each in lines if shared and processes.leads else ():
                join_lines(map(each.part, range(processes.size)), each.target, each.header)
            processes.wait()
        written = [
            path for path in (*outputs.files, outputs.draw) if path and (tally.videos or path not in outputs.events)
        ]
        if processes.leads and read and written:
            self._report.note(f"Wrote results for {read} of {len(sources)} sources to {', '.join(map(str, written))}")
        processes.wait()

    def _write_totals(self, tally: Tally) -> None:
        from prtt.video.event_files import write_events, write_records

        for path in self._outputs.events if tally.videos else ():
            write_events(path, tally.events)
        for path in self._outputs.summary:
            write_records(path, *tally.summary())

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
        key = self._journal.key(source.name) if source.kind in ("photo", "clip") else None
        if key is not None and self._detections is not None:
            try:  # the boxes themselves, since a YOLO dataset is many files
                given = self._detections.for_photo(source.name)
                arrays = (each.tolist() for each in (given.boxes, given.scores, given.keypoints))
                key = self._journal.key(source.name, [given.names, given.ids, *arrays])
            except PrttError:  # reported in its turn
                key = None
        return _Job(source, key, self._journal.has(key, self._outputs.drawings(source)))

    def _replay(self, job: _Job) -> None:
        for texts in self._journal.lines(job.key):
            self._write(texts)
        self._tally.add(self._journal.outcome(job.key))

    def _photos(self, jobs: Sequence[_Job]) -> None:
        ready: Iterator[_Job] = iter(jobs)
        options = self._options
        if self._detections is not None:
            for_jobs, for_boxes = tee(self._with_boxes(jobs, self._detections))
            ready, options = (job for job, _ in for_jobs), options | {"detections": (boxes for _, boxes in for_boxes)}
        ahead, behind = tee(ready)
        results = self._detector.predict_many((job.source.name for job in ahead), **options)
        for result, job in zip(results, behind, strict=True):
            if isinstance(result, PrttError):
                self._report.problem(str(result) if job.source.name in str(result) else f"{job.source.name}: {result}")
            else:
                self._photo(job, result)
            self._report.advance()

    def _with_boxes(self, jobs: Sequence[_Job], detections: DetectionFile) -> Iterator[tuple[_Job, Detections]]:
        for job in jobs:
            try:
                yield job, detections.for_photo(job.source.name)
            except PrttError as error:
                self._report.problem(str(error))
                self._report.advance()

    def _photo(self, job: _Job, result: Result) -> None:
        drawings = self._outputs.drawings(job.source)
        for path in drawings:
            from prtt.drawing.interactions import draw

            try:
                picture = draw(job.source.name, result.interactions, instances=result.instances)
            except PrttError as error:  # the file has gone since it was first read
                self._report.problem(str(error))
                return
            save_picture(picture, path)
        self._journal.begin(job.key)
        self._record(job, result)
        self._journal.finish(job.key, drawings, outcome := photo_outcome(result))
        self._report.result(result)
        self._tally.add(outcome)

    def _video(self, job: _Job) -> None:
        from prtt.video import VideoAnalysis, draw_timeline

        try:
            source = job.source.open(self._timeout)
        except PrttError as error:
            self._report.problem(str(error))
            return
        drawings = self._outputs.drawings(job.source)
        options, live = self._options | self._video_options, job.source.kind != "clip"
        if live:
            options["on_update"] = self._announce
        analysis = VideoAnalysis(self._detector, source, annotate=next(iter(drawings), None), **options)
        length = min(filter(None, [source.duration, options["until"]]), default=None)
        self._journal.begin(job.key)
        with _stopped_by_signals(analysis.stop) if live else nullcontext(), closing(iter(analysis)) as results:
            for result in results:
                self._record(job, result)
                self._report.within(min(analysis.duration / length, 1) if length else 0)
        if drawings:
            save_picture(draw_timeline(analysis.events, analysis.duration), drawings[1])
        self._report.events(source.name, analysis.events)
        self._tally.add(outcome := video_outcome(analysis))
        if analysis.warning:
            self._report.problem(analysis.warning, "warning")
        else:
            self._journal.finish(job.key, drawings, outcome)

    def _announce(self, update: Update) -> None:
        """A live source has no end to wait for, so its events are shown and written as they happen."""
        from prtt.video import EventLog

        if self._outputs.events and not self._logs and self._processes.size == 1:
            self._logs = [EventLog(path) for path in self._outputs.events]
            for log in self._logs:
                log.add(self._tally.events)
                if log.kept:
                    self._report.note(f"The earlier {log.path} is now {log.kept}")
        for log in self._logs:
            log.add(update.ended)
        self._report.changes(update.started, update.ended)

    def _record(self, job: _Job, result: Result) -> None:
        if texts := [output.text(result) for output, _ in self._writers]:
            self._write(texts)
            self._journal.add(job.key, texts)

    def _write(self, texts: Sequence[str]) -> None:
        for (_, write), text in zip(self._writers, texts, strict=True):
            write(text)


@contextmanager
def _stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C or a service manager is how a live run normally ends, so its files are finished. A second interrupts."""

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        for number in usual:
            signal.signal(number, handle)
        yield
    finally:
        restore()
