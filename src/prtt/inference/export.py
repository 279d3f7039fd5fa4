"""The whole pipeline as one ONNX file: DETR, the pair stage, pose, part states, verbs, SigLIP and NMS."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from prtt.core.body import PART_STATES, PARTS
from prtt.core.errors import PrttError, needs_extra
from prtt.core.files import atomic_path
from prtt.inference.features import extract_features
from prtt.inference.options import Options, Request, Requests
from prtt.inference.outputs import PairOutputs
from prtt.inference.pipeline import Pipeline
from prtt.model.detr import Detr
from prtt.model.folder import Model
from prtt.model.network import Prtt
from prtt.nn.resizing import input_sizes
from prtt.pretrained.siglip import Siglip, SiglipHead
from prtt.runtime.backbones import Backbones

_OPSET = 18
_OUTPUTS = PairOutputs._fields[:7]


class _Backbones(nn.Module):
    """The frozen networks as submodules, so that their weights are exported."""

    def __init__(self, network: Prtt) -> None:
        super().__init__()
        config, names = network.config, network.config.frozen
        self.detr = network.detr or Detr.from_pretrained(names.detr, names.backbone)
        self.siglip, self.siglip_head = (
            kind.from_pretrained(names.siglip) if config.appearance else nn.Identity() for kind in (Siglip, SiglipHead)
        )


class _OnePhoto(nn.Module):
    def __init__(self, request: Request) -> None:
        super().__init__()
        asked = request.pipeline
        self.request = request
        self.pipeline = type(asked)(asked.network, _Backbones(asked.network), asked.table, asked.calibrator, trim=False)

    def forward(self, image: Tensor, size: Tensor) -> tuple[Tensor, ...]:
        pipeline = self.pipeline
        features = extract_features(
            pipeline.network, pipeline.runners, image.permute(2, 0, 1)[None], size[None], trim=False
        )
        outputs, table = self.request.filtered(pipeline(features)[0]), pipeline.table
        classes = outputs.object_classes  # in the file, "no object" is the last class
        classes = torch.where(
            classes == table.no_object, len(table.objects) - 1, classes - (classes > table.no_object).long()
        )
        return tuple(outputs._replace(object_classes=classes)[: len(_OUTPUTS)])


def export_onnx(model: Model, path: Path, **options: Unpack[Options]) -> None:
    """In 32 bits. The options are those of `Detector.predict`, and are fixed in the file."""
    with needs_extra("export", "prtt export"):
        from onnxscript import optimizer

    config = model.network.config
    if config.pose_model is not None:
        raise PrttError(f"an external pose model ({config.pose_model}) cannot be exported: set pose_model to null")
    model.network.cpu().eval()
    request = Requests(model, Backbones(config.frozen, {}, torch.device("cpu"))).make(**options)
    with atomic_path(path) as temporary, torch.no_grad():
        temporary.touch()  # a folder that cannot be written is reported before the wait
        module = _OnePhoto(request).eval()
        example = torch.zeros(160, 224, 3, dtype=torch.uint8), torch.tensor([224.0, 160.0])
        module(*example)  # fills the tables that are made on first use
        program = _traced(module, example)
        optimizer.fold_constants(program.model, onnx_shape_inference=True)
        optimizer.remove_unused_nodes(program.model)
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        program.model.metadata_props["prtt"] = json.dumps(_description(request.pipeline))
        program.save(temporary, external_data=False)


def _traced(module: nn.Module, example: tuple[Tensor, Tensor]) -> Any:
    chatter = logging.getLogger("torch.onnx")
    level = chatter.level
    chatter.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(
                module,
                example,
                input_names=["image", "size"],
                output_names=_OUTPUTS,
                dynamic_shapes=({0: "height", 1: "width"}, None),
                opset_version=_OPSET,
                optimize=False,  # its rules take the 1e-12 that guards a division for zero, and drop it
                verbose=False,
            )
    finally:
        chatter.setLevel(level)


def _description(pipeline: Pipeline) -> dict[str, Any]:
    """What a reader of the file needs to resize a photo and to name the outputs."""
    config, table = pipeline.network.config, pipeline.table
    if config.test_size is None:
        resizing: dict[str, Any] = {"input_sizes": input_sizes(config.frozen.image_side)}
    else:
        resizing = {"short_side": config.test_size[0], "long_side": config.test_size[1]}
    return resizing | {
        "vocabulary": table.vocabulary.name,
        "verbs": table.verbs,
        "objects": [*(table.vocabulary.spellings.get(name, name) for name in table.objects if name), None],
        "parts": [part.name for part in PARTS],
        "part_states": PART_STATES,
    }
