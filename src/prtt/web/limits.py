"""How much one server takes on."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    upload_mb: int = 50  # of a whole request, in millions of bytes
    clip_seconds: int = 60
    queue: int = 16  # requests being uploaded, waiting or running
    stall_seconds: float = 30  # for which an upload may send nothing
