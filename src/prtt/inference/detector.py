"""The public face of the package."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from prtt.core.ahead import mapped_ahead
from prtt.core.detections import Detections
from prtt.core.errors import PrttError
from prtt.inference.features import extract_features, pose_model
from prtt.inference.given_boxes import as_instances, as_tensors
from prtt.inference.options import Options, Requests, vocabulary_names
from prtt.inference.outputs import describe
from prtt.media.images import ImageSource, read_image
from prtt.model.detections import SURE
from prtt.model.folder import SHIPPED, Model
from prtt.result import Result
from prtt.runtime.backbones import Backbones
from prtt.runtime.devices import batch_size, choose_device

_FAST_SIDE, _FAST_CROPS_SIDE = 0.6, 0.35  # shares of the model's own side: crops make up for a smaller one
_FAST_CROP_SIDE, _FAST_POSED = 192, 4
_FAST_PAIRS = {"max_pairs": 32, "min_score": 0.15}
_READERS = 8
ObjectDetector = Callable[[Image.Image], Any]
"""From an upright RGB photo to its boxes, in any form that `Detections.of` takes."""


class _Photo(NamedTuple):
    name: str
    pixels: Tensor
    size: tuple[int, int]
    given: Detections | None
    image: Image.Image | None  # for another detector


class Detector:
    """Finds who does what to which object. One detector may be shared by several threads."""

    def __init__(
        self,
        model: Model,
        *,
        device: str = "auto",
        fast: bool = False,
        int8: bool = True,
        detector: str | os.PathLike[str] | ObjectDetector | None = None,
    ) -> None:
        self.device = choose_device(device)
        model = faster(model) if fast else model
        self._network = network = model.network.to(self.device).eval()
        self.config = network.config
        self.backbones = Backbones(
            self.config.frozen,
            model.ranges,
            self.device,
            network.detr,
            self.config.test_size,
            digest=model.digest,
            exact=not int8,
            maps=not self.config.on_crops,
        )
        self.fingerprint = f"{model.digest} {self.device.type} fast={fast} int8={int8} detector={detector}"
        """Changes with anything but the options and the photo that could change a result."""
        self._requests = Requests(model, self.backbones)
        self._detect = None if detector is None else self._other_detector(detector)
        self._lock = threading.Lock()

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        fast: bool = False,
        int8: bool = True,
        detector: str | os.PathLike[str] | ObjectDetector | None = None,
    ) -> Self:
        """Load a model folder, or the shipped model.

        Args:
            device: `auto` takes a CUDA GPU if there is one.
            fast: trade accuracy for speed: smaller images, fewer pairs, and one crop for everyone.
            int8: run DETR and SigLIP in 8 bits through OpenVINO, or in 16 on a GPU. Otherwise PyTorch runs them in 32.
            detector: in place of DETR, a `transformers` detector by name or folder, or a function from a PIL image to
                its detections.
        """
        loaded = Model.load(SHIPPED if model is None else Path(model))
        return cls(loaded, device=device, fast=fast, int8=int8, detector=detector)

    @property
    def vocabularies(self) -> tuple[str, ...]:
        """The names that `vocabulary` takes, the default first."""
        return vocabulary_names(self.config)

    @property
    def threshold(self) -> float:
        return self.config.scoring.threshold

    def verb_thresholds(self, **options: Unpack[Options]) -> dict[str, float]:
        """The verbs that `predict` reports from a score of their own, in place of `threshold`, with these options."""
        return self._requests.verb_thresholds(options.get("vocabulary"), options.get("verbs"), options.get("objects"))

    @property
    def idle_person_score(self) -> float:
        """The score from which a person who is found is among a result's instances without any interaction."""
        return math.inf if not self.config.geometry else 0.0 if self._detect else SURE

    def warm_up(self) -> None:
        """Download, compile and load now what the first photo would otherwise wait for."""
        self.predict(np.zeros((48, 64, 3), np.uint8))
        if self.config.appearance is not None:  # it may still be loading
            self.backbones.load_siglip()

    def predict(
        self, source: ImageSource, *, detections: Any = None, bgr: bool = False, **options: Unpack[Options]
    ) -> Result:
        """The interactions in one photo, best first: a path, a PIL image, an RGB array or a binary file.

        Args:
            detections: the photo's people and objects, in place of the detector's: `supervision.Detections`,
                `prtt.Detections`, or a tuple of boxes, names and optionally scores, ids and keypoints.
            bgr: the array is in OpenCV's order of colours.
            vocabulary: one of `vocabularies`.
            verbs: your own verbs or whole phrases, in place of a vocabulary.
            objects: the nouns to look for, whether or not the detector knows them.
            threshold: the least score to report; by default the model's own.
            top_k: the most interactions to report (100).
            only_verbs, only_objects: report nothing else.
            attention: also give where the category decoder looked.
        """
        self._check(options, detections is not None)
        return self._answer(self._read(source, detections, bgr), options).keep_photo(source, bgr=bgr)

    def predict_many(
        self,
        sources: Iterable[ImageSource],
        *,
        detections: Iterable[Any] | None = None,
        bgr: bool = False,
        **options: Unpack[Options],
    ) -> Iterator[Result | PrttError]:
        """`predict` for each source, lazily and in order. A photo that cannot be read yields its error.

        `detections` has one item for each source.
        """
        if isinstance(sources, str | os.PathLike):
            raise PrttError("predict_many takes a list of photos; for one photo, use predict")
        self._check(options, detections is not None)

        def read(item: tuple[ImageSource, Any]) -> _Photo | PrttError:
            try:
                return self._read(*item, bgr)
            except PrttError as error:
                return error

        ahead, items = (
            batch_size(self.device),
            zip(sources, repeat(None)) if detections is None else _in_step(sources, detections),
        )
        # The caller may reuse an array or close a file once asked for the next.
        photos = mapped_ahead(
            read, items, ahead, min(ahead, _READERS), lambda x: not isinstance(x[0], str | os.PathLike)
        )
        return (self._answer(photo, options) if isinstance(photo, _Photo) else photo for photo in photos)

    def _check(self, options: Options, given: bool) -> None:
        """Refuse bad options before any photo is read."""
        if given:
            self._needs_pair_stage()
        self._requests.make(["person"] if given or self._detect else (), **options)

    def _needs_pair_stage(self) -> None:
        if not self.config.geometry:
            raise PrttError(
                "a model with learned queries finds its own boxes: use the shipped model, or a fine-tuned one"
            )

    def _other_detector(
        self, detector: str | os.PathLike[str] | ObjectDetector
    ) -> Callable[[Image.Image, Sequence[str]], Any]:
        self._needs_pair_stage()
        if callable(detector):
            return lambda image, _: detector(image)
        from prtt.pretrained.detectors import HubDetector

        return HubDetector(os.fspath(detector), self.device)

    def _read(self, source: ImageSource, detections: Any, bgr: bool) -> _Photo:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
        if bgr:
            if not isinstance(source, np.ndarray):
                raise PrttError("bgr=True describes an array: a file or a PIL image knows its own colours")
            source = (
                source[..., [2, 1, 0, 3][: source.shape[2]]] if source.ndim == 3 and source.shape[2] > 2 else source
            )
        image = read_image(source) if self._detect is not None and detections is None else None
        pixels, size = self.backbones.read(source if image is None else image)
        try:
            return _Photo(
                name, pixels, size, None if detections is None else Detections.of(detections).inside(*size), image
            )
        except PrttError as error:
            raise PrttError(f"{name}: {error}" if name else str(error)) from error

    def _answer(self, photo: _Photo, options: Options) -> Result:
        with self._lock, torch.inference_mode():
            if self.config.appearance is not None:
                self.backbones.load_siglip_ahead()
            found = photo.given
            if self._detect is not None and photo.image is not None:
                typed = list(self._requests.make(["person"], **options).pipeline.table.vocabulary.shown)
                found = Detections.of(self._detect(photo.image, typed)).inside(*photo.size)
            request = self._requests.make(() if found is None else ["person", *found.names], **options)
            table, given = request.pipeline.table, photo.given is not None
            pixels, sizes = photo.pixels[None], torch.tensor([photo.size], dtype=torch.float32, device=self.device)
            boxes = None if found is None else as_tensors(found, table, self.device)
            features = extract_features(self._network, self.backbones, pixels, sizes, boxes)
            outputs, attention = request.pipeline(
                features, pose_model(self._network, pixels, sizes), given, request.attention
            )
            detected = None if found is None else as_instances(found)
            instances, interactions = describe(
                request.filtered(outputs), features, table, request.top_k, attention, detected, given
            )
        return Result(photo.name, *photo.size, interactions, instances=instances)


def _in_step(sources: Iterable[ImageSource], detections: Iterable[Any]) -> Iterator[tuple[ImageSource, Any]]:
    each, end = iter(detections), object()
    for source in sources:
        if (its := next(each, end)) is end:
            raise PrttError("there are fewer detections than photos: give one item for each photo")
        yield source, its


def faster(model: Model) -> Model:
    """The same weights with the settings of `--fast`. `model` is unchanged."""
    network = copy(model.network)
    config = network.config
    share, stage = _FAST_CROPS_SIDE if config.on_crops else _FAST_SIDE, config.pair_stage
    frozen = config.frozen.model_copy(update={"image_side": round(share * config.frozen.image_side)})
    appearance = config.appearance and config.appearance.model_copy(update={"crops": 1 if config.on_crops else 2})
    if config.on_crops:
        stage = stage.model_copy(update=_FAST_PAIRS)
        frozen = frozen.model_copy(update={"crop_side": _FAST_CROP_SIDE})
        config = config.model_copy(update={"max_posed": _FAST_POSED})
    if config.test_size is not None:
        stage = stage.model_copy(update={"test_size": tuple(round(share * side) for side in config.test_size)})
    network.config = config.model_copy(update={"frozen": frozen, "appearance": appearance, "pair_stage": stage})
    return replace(model, network=network)
