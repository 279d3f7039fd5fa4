"""Interactions in video: tracked people and objects, smoothed scores, and events."""

from prtt.media.clips import Clip
from prtt.media.live import Camera, Stream
from prtt.video.analysis import VideoAnalysis
from prtt.video.event_files import EventLog, events_csv, events_json, write_events
from prtt.video.events import Event, find_events
from prtt.video.interaction_tracker import InteractionTracker, Update
from prtt.video.timeline import draw_timeline
from prtt.video.totals import InteractionTotal, PersonTotals, find_totals

__all__ = [
    "Camera",
    "Clip",
    "Event",
    "EventLog",
    "InteractionTotal",
    "InteractionTracker",
    "PersonTotals",
    "Stream",
    "Update",
    "VideoAnalysis",
    "draw_timeline",
    "events_csv",
    "events_json",
    "find_events",
    "find_totals",
    "write_events",
]
