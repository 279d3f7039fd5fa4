"""DETR and SigLIP, which no recipe of the paired-detections stage trains, in the fastest runtime at hand."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.media.images import ImageSource, read_reduced
from prtt.model import detr, encoder
from prtt.model.config import FrozenConfig
from prtt.model.detr import Detr, DetrQueries, substate
from prtt.nn.resizing import fitted_size, input_size, to_pixels
from prtt.pretrained import siglip
from prtt.pretrained.siglip import EMBEDDING, Siglip, SiglipHead
from prtt.runtime.compiled_cache import has_entries
from prtt.runtime.openvino_runtime import Runner
from prtt.runtime.quantisation import Ranges
from prtt.runtime.runners import Runtime, sample_pixels, weights_stamp

_HEAD_ROWS = 49  # a quarter of a crop's patches


def _in_blocks(head: Runner, inputs: Tensor) -> tuple[Tensor]:
    """Blocks of one size are rounded alike, so a region's embedding does not depend on how many others there are."""
    count = inputs.shape[1]
    blocks = F.pad(inputs, (0, 0, 0, -count % _HEAD_ROWS)).reshape(-1, _HEAD_ROWS, EMBEDDING)
    return (head(blocks)[0].flatten(0, 1)[None, :count],)


class Backbones:
    """With `ranges`, on a CPU, the networks run in INT8 through OpenVINO. A CUDA GPU runs them in 16 bits."""

    def __init__(
        self,
        config: FrozenConfig,
        ranges: Ranges,
        device: torch.device,
        trained: Detr | None = None,
        test_size: tuple[int, int] | None = None,
        *,
        digest: str = "",
        exact: bool = False,
        maps: bool = True,
    ) -> None:
        """A model with learned queries brings its own DETR, `trained`, and its own `test_size`.

        Args:
            digest: of the files that `trained` came from. Without one it may still be learning, and runs as it is.
            exact: leave everything to PyTorch, in 32 bits.
            maps: whether DETR is to give its maps before its queries.
        """
        self.config, self.device, self._trained, self._test_size = config, device, trained, test_size
        self._ranges, self._digest, self._detr_kind = ranges, digest, Detr if maps else DetrQueries
        self._runtime = Runtime(device, exact or (device.type == "cpu" and not (ranges or digest)))
        self._siglip: tuple[Runner, Runner] | None = None
        self._loading = threading.Lock()

    def read(self, source: ImageSource) -> tuple[Tensor, tuple[int, int]]:
        """DETR's input [3, H, W] for a photo, on the device, and the width and height of the upright original."""
        side, test_size = self.config.image_side, self._test_size
        image, size = read_reduced(source, side if test_size is None else test_size[0])
        wanted = input_size(*size, side) if test_size is None else fitted_size(*size, *test_size)
        return to_pixels(image, wanted, self.device), size

    @cached_property
    def detr(self) -> Runner:
        """See `Detr.forward`. Clone what must outlive the next call."""
        trained = self._trained
        if trained is not None and not self._digest:
            return trained
        return self._runtime.runner(
            "detr",
            lambda: trained or self._detr_kind.from_pretrained(self.config.detr, self.config.backbone),
            substate(self._ranges, "detr."),
            lambda: (sample_pixels(256, 288),),
            [[1, 3, -1, -1]],  # fixed shapes run no faster, and each would need its own copy of the weights
            origin=self._digest if trained else f"{weights_stamp(self.config.detr)} {self._detr_kind.__name__}",
            code=(detr, encoder),
            bfloat16=bool(self._ranges),
        )

    @property
    def siglip(self) -> Runner:
        """See `Siglip.forward`. Clone what must outlive the next call."""
        return self.load_siglip()[0]

    @property
    def siglip_head(self) -> Runner:
        """See `SiglipHead.forward`. Clone what must outlive the next call."""
        return self.load_siglip()[1]

    def load_siglip(self) -> tuple[Runner, Runner]:
        def runner(
            name: str, kind: type[Siglip | SiglipHead], example: Callable[[], Tensor], shape: list[int]
        ) -> Runner:
            source, ranges = self.config.siglip, substate(self._ranges, f"{name}.")
            load = partial(kind.from_pretrained, source)
            return self._runtime.runner(
                name,
                load,
                ranges,
                lambda: (example(),),
                [shape],
                origin=weights_stamp(source),
                code=(siglip,),
                bfloat16=True,
            )

        with self._loading:
            if self._siglip is None:
                size = [self.config.crop_side] * 2
                tower = runner("siglip", Siglip, lambda: sample_pixels(*size).float(), [1, 3, *size])
                head = runner(
                    "siglip_head",
                    SiglipHead,
                    lambda: tower(sample_pixels(*size).float())[0][:, :_HEAD_ROWS],
                    [1, _HEAD_ROWS, EMBEDDING],
                )
                self._siglip = tower, partial(_in_blocks, head)
            return self._siglip

    def load_siglip_ahead(self) -> None:
        """Before the first photo, which may show nobody: after one run, every photo must work offline.

        Once compiled, it loads on another thread while DETR leaves cores idle. A download stays interruptible.
        """

        def load() -> None:
            with suppress(Exception):  # it is raised again when SigLIP is needed
                self.load_siglip()

        if "detr" in vars(self) or self._siglip is not None:
            return
        if self._runtime.compiles and has_entries("siglip_head"):
            threading.Thread(target=load, name="prtt-load").start()
        else:
            self.load_siglip()
