"""Any object detector or zero-shot detector of `transformers`, in place of the built-in DETR."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from prtt.core.classes import OBJECTS, PERSON
from prtt.core.detections import MAX_NAME_LENGTH, Detections
from prtt.core.errors import PrttError
from prtt.core.text import printable
from prtt.pretrained.hub import explained, fetch, fetch_matching, is_folder, load_whole

MIN_SCORE, MAX_BOXES = 0.05, 100

_FILES = ("*.json", "vocab.txt", "merges.txt", "*.model", "model*.safetensors")
_VOC_NAMES = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
_UNUSED = "N/A"  # the gaps in COCO's numbering
_BY_TOKEN = ("grounding-dino", "mm-grounding-dino")
_PROMPTED = ("owlvit", "owlv2")

_Found = tuple[Tensor, Tensor, list[str]]
"""Boxes [N, 4], scores [N] and names."""


class HubDetector:
    """By its name on the model hub, or from a folder. It reads only safetensors, and runs no code from the hub."""

    def __init__(self, source: str, device: torch.device | str = "cpu") -> None:
        import transformers

        self.source, self._device = source, device
        folder = fetch(source, "config.json")
        with explained(f"cannot load the detector {printable(source)}"):
            self._kind = json.loads((folder / "config.json").read_bytes()).get("model_type")
            kinds = transformers.models.auto.modeling_auto
            self.zero_shot = self._kind in kinds.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING_NAMES
            """Whether it looks for the names that it is given."""
            if not self.zero_shot and self._kind not in kinds.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES:
                raise PrttError(
                    f"{source} is not an object detector that transformers {transformers.__version__} knows (its "
                    f"model_type is {self._kind!r}): choose another, or run it yourself and give its boxes"
                )
            if _lacking(folder, self.zero_shot) and not is_folder(source):
                folder = fetch_matching(source, _FILES)
            if lacking := _lacking(folder, self.zero_shot):
                raise PrttError(f"{source} has no {lacking}")
            if self.zero_shot:
                model_class, reader = transformers.AutoModelForZeroShotObjectDetection, transformers.AutoProcessor
            else:
                model_class, reader = transformers.AutoModelForObjectDetection, transformers.AutoImageProcessor
            self._processor = reader.from_pretrained(folder, trust_remote_code=False)
            self._model = load_whole(model_class, folder, source).to(device)
        self._classes = {number: _coco_spelling(name) for number, name in self._model.config.id2label.items()}
        if not self.zero_shot and PERSON not in self._classes.values():
            raise PrttError(f'{source} finds no people: name one class "{PERSON}" under id2label in its config.json')

    @torch.no_grad()
    def __call__(self, image: Image.Image, names: Sequence[str] = ()) -> Detections:
        """The best boxes, best first. A zero-shot detector looks for `names` as well as COCO's classes."""
        with explained(f"the detector {printable(self.source)} fails on a photo of {image.width} x {image.height}"):
            image = image.convert("RGB")
            if not self.zero_shot:
                boxes, scores, found = self._find_classes(image)
            else:
                # A name that COCO has too is asked for once, and comes back as it was typed.
                wanted = list({_coco_spelling(name): name for name in (*OBJECTS, *names)}.values())
                find = self._find_by_token if self._kind in _BY_TOKEN else self._find_by_name
                boxes, scores, found = find(image, wanted)
        boxes, scores = boxes.cpu().clamp_min(0).minimum(torch.tensor(image.size * 2)), scores.cpu()
        whole = (boxes[:, 2:] > boxes[:, :2]).all(1).tolist()
        order = scores.argsort(descending=True, stable=True).tolist()
        kept = [n for n in order if whole[n] and found[n] != _UNUSED][:MAX_BOXES]
        return Detections(boxes[kept], [found[n] for n in kept], scores[kept])

    def _run(self, image: Image.Image, **text: Any) -> Any:
        return self._model(**self._processor(images=image, return_tensors="pt", **text).to(self._device))

    def _find_classes(self, image: Image.Image) -> _Found:
        return _decoded(self._processor.post_process_object_detection, self._run(image), image, self._classes)

    def _find_by_name(self, image: Image.Image, names: list[str]) -> _Found:
        """OWL-ViT, OWLv2 and OmDet score each box against each name."""
        phrases, limits = [_words(name) for name in names], {}
        if self._kind in _PROMPTED:
            phrases = [f"a photo of a {phrase}" for phrase in phrases]  # as in their training
            limits = {"truncation": True, "max_length": self._model.config.text_config.max_position_embeddings}
        outputs = self._run(image, text=[phrases], **limits)
        return _decoded(self._processor.post_process_grounded_object_detection, outputs, image, names)

    def _find_by_token(self, image: Image.Image, names: list[str]) -> _Found:
        """Grounding DINO reads one sentence of names, and scores each box against each token.

        Its own decoding joins tokens of different names ("person bicycle"), so a name takes its best token's score.
        """
        parts = []
        for group, sentence, owners in self._sentences(names):
            outputs = self._run(image, text=sentence)
            tokens = [[n for n, owner in enumerate(owners) if owner == name] for name in group]
            outputs.logits = torch.stack([outputs.logits[..., own].amax(-1) for own in tokens], -1)
            parts.append(_decoded(self._processor.image_processor.post_process_object_detection, outputs, image, group))
        boxes, scores, found = zip(*parts, strict=True)
        return torch.cat(boxes), torch.cat(scores), [name for group in found for name in group]

    def _sentences(self, names: list[str]) -> Iterator[tuple[list[str], str, list[str | None]]]:
        """As few as fit the model. Each comes as its names, its text, and the name that each token belongs to."""
        limit, used, number = self._model.config.max_text_len - 2, 0, 0  # less the first and last token
        rows = []
        for name in names:
            phrase = _words(name).replace(".", " ").replace("?", " ")  # the model ends a name at these
            if length := len(self._processor.tokenizer.tokenize(phrase)):
                if used + length + 1 > limit:
                    used, number = 0, number + 1
                used += length + 1
                rows.append((number, name, f"{phrase}.", [name] * length + [None]))
        for _, members in groupby(rows, lambda row: row[0]):
            _, group, phrases, owners = zip(*members, strict=True)
            yield list(group), " ".join(phrases), [None, *(owner for each in owners for owner in each)]


def _decoded(decode: Any, outputs: Any, image: Image.Image, names: Any) -> _Found:
    [found] = decode(outputs, threshold=MIN_SCORE, target_sizes=[(image.height, image.width)])
    return found["boxes"], found["scores"], [names[number] for number in found["labels"].tolist()]


def _words(name: str) -> str:
    return name.replace("_", " ").lower()


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


_COCO_SPELLINGS = {_letters(name): name for name in OBJECTS} | _VOC_NAMES


def _coco_spelling(name: str) -> str:
    """COCO's name for one of its classes ("pottedplant", "Sofa"). Any other name stays."""
    return _COCO_SPELLINGS.get(_letters(name), name.strip()[:MAX_NAME_LENGTH] or _UNUSED)


def _lacking(folder: Path, zero_shot: bool) -> str | None:
    """What the folder needs yet. Without a vocabulary, `transformers` would make up an empty one."""

    def has(*names: str) -> bool:
        return any((folder / name).is_file() for name in names)

    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_bytes())["weight_map"].values() if index.is_file() else ["model.safetensors"]
    if absent := next((name for name in weights if not has(name)), None):
        return f"{absent}: PRTT reads weights only as safetensors, since other formats can run code"
    if not has("preprocessor_config.json", "processor_config.json"):
        return "preprocessor_config.json: save its processor beside the model"
    if zero_shot and not has("tokenizer.json", "vocab.json", "vocab.txt"):
        return "tokenizer.json: save its processor beside the model"
    return None
