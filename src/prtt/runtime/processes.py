"""The processes that `torchrun` or `accelerate launch` started. Without a launcher there is one, and no waiting."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple, Self, TypeVar

from prtt.core.errors import PrttError

T = TypeVar("T")

_PATIENCE = timedelta(days=7)  # one process may be given hours more video than another


class ProcessGroup(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # on its own machine

    @classmethod
    def launched(cls) -> Self:
        """From the variables that both launchers set."""
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return cls()
        try:
            return cls(*(int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))
        except ValueError as error:
            raise PrttError("RANK, WORLD_SIZE and LOCAL_RANK must be whole numbers: unset them to run alone") from error

    @property
    def leads(self) -> bool:
        """The first process is the one that reports and writes."""
        return self.rank == 0

    def device(self, name: str = "auto") -> str:
        """`name`, with "any GPU" narrowed to this process's own."""
        if self.size == 1 or name not in ("auto", "cuda"):
            return name
        import torch

        return f"cuda:{self.local_rank}" if name == "cuda" or torch.cuda.is_available() else "cpu"

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's run of the items. Nothing is padded, so each item is in exactly one share."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank. This waits for all of them."""
        if self.size == 1:
            return [value]
        import torch.distributed

        self.connect()
        values: list[Any] = [None] * self.size
        torch.distributed.all_gather_object(values, value)
        return values

    def joined(self, share: Sequence[T]) -> list[T]:
        """The opposite of `share`."""
        return [item for items in self.gather(share) for item in items]

    def wait(self) -> None:
        self.gather(None)

    def connect(self) -> None:
        """Gradients on GPUs travel by NCCL, and everything else by Gloo."""
        import torch.distributed

        if self.size == 1 or torch.distributed.is_initialized():
            return
        try:
            if gpus := torch.cuda.is_available() and self.local_rank < torch.cuda.device_count():
                torch.cuda.set_device(self.local_rank)
            nccl = gpus and torch.distributed.is_nccl_available()
            torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=_PATIENCE)
        except (ValueError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise PrttError(f"cannot reach the other {self.size - 1} processes: {cause}") from error
        atexit.register(torch.distributed.destroy_process_group)
