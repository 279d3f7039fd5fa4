"""The public face of the package."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self, Unpack

import torch
from torch import Tensor

from prtt.core.ahead import mapped_ahead
from prtt.core.errors import PrttError
from prtt.core.interactions import Result
from prtt.inference.cuda_graphs import CudaGraphs
from prtt.inference.options import Options, Question, Questions
from prtt.inference.outputs import PairOutputs, joined, to_interactions
from prtt.media.images import ImageSource
from prtt.model.folder import SHIPPED, Model
from prtt.runtime.backbones import Backbones
from prtt.runtime.devices import batch_size, choose_device
from prtt.scoring.verb_table import vocabulary_names

_FAST_SIDE = 0.7  # of the model's own
_READERS = 8


class _Photo(NamedTuple):
    name: str
    pixels: Tensor
    size: tuple[int, int]


class Detector:
    """Finds who does what to which object. One detector may be shared by several threads."""

    def __init__(self, model: Model, *, device: str = "auto", fast: bool = False, int8: bool = True) -> None:
        self.device = choose_device(device)
        model = faster(model) if fast else model
        network = model.network.to(self.device).eval()
        self.config = network.config
        self.frozen = Backbones(
            self.config.frozen,
            model.ranges,
            self.device,
            network.detr,
            self.config.test_size,
            digest=model.digest,
            exact=not int8,
        )
        self.fingerprint = f"{model.digest} {self.device.type} fast={fast} int8={int8}"
        """Changes with anything but the options and the photo that could change a result."""
        self._questions = Questions(model, self.frozen)
        self._lock = threading.Lock()
        recordable = self.device.type == "cuda" and int8 and self.config.pose_model is None
        self._graphs = CudaGraphs(self.device) if recordable else None

    @classmethod
    def from_pretrained(
        cls, model: str | os.PathLike[str] | None = None, *, device: str = "auto", fast: bool = False, int8: bool = True
    ) -> Self:
        """Load a model folder, or the shipped model.

        Args:
            device: `auto` takes a CUDA GPU if there is one.
            fast: trade a little accuracy for speed: a smaller image, and SigLIP only for typed verbs.
            int8: run DETR and SigLIP in 8 bits through OpenVINO, or in 16 on a GPU. Otherwise PyTorch runs them in 32.
        """
        return cls(Model.load(SHIPPED if model is None else Path(model)), device=device, fast=fast, int8=int8)

    @property
    def vocabularies(self) -> tuple[str, ...]:
        """The names that `vocabulary` takes, the default first."""
        return vocabulary_names(self.config)

    @property
    def threshold(self) -> float:
        return self.config.scoring.threshold

    def warm_up(self) -> None:
        """Download, compile and load now what the first photo would otherwise wait for."""
        self.predict(torch.zeros(48, 64, 3, dtype=torch.uint8).numpy())
        if self.config.appearance is not None and self._questions.ask().pipeline.looks:  # it may still be loading
            self.frozen.load_siglip(self.config.appearance.side)

    def predict(self, source: ImageSource, **options: Unpack[Options]) -> Result:
        """The interactions in one photo, best first: a path, a PIL image, an RGB array or a binary file.

        Args:
            vocabulary: one of `vocabularies`.
            verbs: your own verbs or phrases, in place of a vocabulary.
            threshold: the least score to report; by default the model's own.
            top_k: the most interactions to report (100).
            only_verbs, only_objects: report nothing else.
            attention: also give where the category decoder looked.
        """
        question = self._questions.ask(**options)
        return self._answer([self._read(source)], question)[0]

    def predict_many(self, sources: Iterable[ImageSource], **options: Unpack[Options]) -> Iterator[Result | PrttError]:
        """`predict` for each source, lazily and in order. A photo that cannot be read yields its error."""
        if isinstance(sources, str | os.PathLike):
            raise PrttError("predict_many takes a list of photos; for one photo, use predict")
        return self._stream(sources, self._questions.ask(**options))

    def _stream(self, sources: Iterable[ImageSource], question: Question) -> Iterator[Result | PrttError]:
        def read(source: ImageSource) -> _Photo | PrttError:
            try:
                return self._read(source)
            except PrttError as error:
                return error

        size = batch_size(self.device)
        # The caller may reuse an array or close a file once asked for the next.
        photos = mapped_ahead(read, sources, size, min(size, _READERS), lambda x: not isinstance(x, str | os.PathLike))
        while batch := list(islice(photos, size)):
            answers = iter(self._answer([x for x in batch if isinstance(x, _Photo)], question))
            yield from (next(answers) if isinstance(x, _Photo) else x for x in batch)

    def _read(self, source: ImageSource) -> _Photo:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
        return _Photo(name, *self.frozen.read(source))

    def _answer(self, photos: Sequence[_Photo], question: Question) -> list[Result]:
        if not photos:
            return []
        table = question.pipeline.table
        with self._lock, torch.no_grad():
            found, attention = self._find(photos, question)
            findings = PairOutputs(*(field.cpu() for field in question.narrow(found)))
        describe = partial(to_interactions, findings, verbs=table.verbs, objects=table.objects, top_k=question.top_k)
        return [
            Result(photo.name, *photo.size, describe(n, attention=attention[n] if attention else None))
            for n, photo in enumerate(photos)
        ]

    def _find(self, photos: Sequence[_Photo], question: Question) -> tuple[PairOutputs, list[Tensor]]:
        """The findings as one batch, and each photo's attention if it was asked for."""
        pipeline = question.pipeline
        if self.config.appearance is not None and pipeline.looks:
            self.frozen.load_siglip_ahead(self.config.appearance.side)
        sizes = torch.tensor([photo.size for photo in photos], dtype=torch.float32, device=self.device)
        # A batch of part of the photos would not repay the tenths of a second that a GPU spends on each new shape.
        if len({photo.pixels.shape for photo in photos}) == 1:
            batches = [(torch.stack([photo.pixels for photo in photos]), sizes)]
        else:
            batches = [(photo.pixels[None], size[None]) for photo, size in zip(photos, sizes, strict=True)]
        if self._graphs is not None and not question.attention:
            return joined(self._graphs.run(pipeline, batches)), []
        found, attention = zip(*(pipeline(*batch, question.attention) for batch in batches), strict=True)
        return joined(found), [its for batch in attention if batch is not None for its in batch]


def faster(model: Model) -> Model:
    """The same weights with the settings of `--fast`. `model` is unchanged."""
    network = copy(model.network)
    config = network.config
    frozen = config.frozen.model_copy(update={"image_side": round(_FAST_SIDE * config.frozen.image_side)})
    appearance = config.appearance
    if appearance is not None:
        typed = {name: gains for name, gains in appearance.captions.items() if name == "typed"}
        appearance = appearance.model_copy(update={"captions": typed})
    stage = config.pair_stage
    if config.test_size is not None:
        stage = stage.model_copy(update={"test_size": tuple(round(_FAST_SIDE * side) for side in config.test_size)})
    network.config = config.model_copy(update={"frozen": frozen, "appearance": appearance, "pair_stage": stage})
    return replace(model, network=network)
