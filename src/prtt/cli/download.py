"""`prtt download`."""

from collections.abc import Callable
from functools import partial

import typer

from prtt.cli.options import DetectorName, ModelFolder


def download(model: ModelFolder = None, detector: DetectorName = None) -> None:
    """Fetch what a model needs, fine-tuning included, to work offline."""
    import torch
    from huggingface_hub.constants import HF_HUB_CACHE

    from prtt.model.detr import pretrained_state
    from prtt.model.folder import SHIPPED, Model
    from prtt.pretrained.detectors import HubDetector
    from prtt.pretrained.language import CaptionEncoder, bert_vectors
    from prtt.pretrained.pose import ExternalPose

    config, cpu = Model.load(model or SHIPPED).network.config, torch.device("cpu")
    frozen = config.frozen
    # Each is loaded by the code that uses it, which knows its files and finds a damaged one.
    needs: list[tuple[str | None, Callable[[str], object]]] = [
        (detector, HubDetector),
        (frozen.detr if config.pair_stage.kind == "paired_detections" else None, pretrained_state),
        (frozen.siglip if config.appearance else None, partial(CaptionEncoder, device=cpu)),
        (frozen.bert if config.parts else None, partial(bert_vectors, phrases=["hand"])),
        (config.pose_model, partial(ExternalPose, device=cpu)),
    ]
    for source, load in needs:
        if source is not None:
            typer.echo(f"Fetching {source}", err=True)
            load(source)
    typer.echo(f"Ready to work offline. Models from the hub are in {HF_HUB_CACHE}", err=True)
