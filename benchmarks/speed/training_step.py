"""A whole optimiser step of the paper's R50 recipe, against one of the baseline on the same pixels."""

from statistics import median

import baseline
import torch
from photos import paper_network
from setting import Setting
from timing import in_turns, row
from transformers import DetrForObjectDetection

from prtt.core.classes import COCO_NAMES
from prtt.formats.datasets import read_dataset
from prtt.runtime.processes import ProcessGroup
from prtt.training.data.examples import to_examples
from prtt.training.engine.updates import Updater, training_device
from prtt.training.paper.micro_batches import Loader, MicroBatch, photos_that_fit
from prtt.training.paper.objective import SetObjective
from prtt.training.paper.start import choose_trained
from prtt.training.recipes import RECIPES

_STEPS = 5


def training_step(setting: Setting) -> None:
    """Both train all but the ResNet's stem and first stage. The baseline has no loss on its inner layers."""
    assert setting.labels is not None
    recipe, network, group = RECIPES["paper-vcoco-r50"], paper_network(), ProcessGroup.launched()
    config, device = network.config, training_device()
    at_once = photos_that_fit(device)
    schedule = recipe.schedule.model_copy(update={"batch_size": at_once, "precision": "fp32"})
    examples = to_examples(read_dataset(setting.labels), config.verbs, config.objects)
    loader = Loader(examples, schedule, recipe.augmentation, at_once, 100, len(config.objects), group)
    choose_trained(network, backbone=True, pose=True)
    objective = SetObjective(network, recipe.losses, recipe.matching, recipe.keypoints)
    updater = Updater(objective, schedule, lambda name: recipe.backbone_rate if ".resnet." in name else 1.0, group)

    detr = baseline.load(DetrForObjectDetection).to(device).train()
    for name, parameter in detr.model.backbone.named_parameters():
        parameter.requires_grad_(any(f"layer{n}" in name for n in (2, 3, 4)))
    optimiser = torch.optim.AdamW([x for x in detr.parameters() if x.requires_grad], 1e-5, fused=True)

    def theirs(piece: MicroBatch) -> float:
        encoder, wanted = network.detr.encoder, piece.targets
        pixels = (piece.inputs.to(device) - encoder.mean) / encoder.deviation
        labels = []
        for people, things, classes, real in zip(*wanted[:3], wanted.has_object & wanted.valid, strict=True):
            ids = torch.tensor(list(COCO_NAMES))[torch.cat([0 * classes[real], classes[real]])]
            low, high = torch.cat([people[real], things[real]]).to(device).chunk(2, 1)
            labels.append({"class_labels": ids.to(device), "boxes": torch.cat([(low + high) / 2, high - low], 1)})
        loss = detr(pixels, piece.mask.to(device).long(), labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(detr.parameters(), schedule.clip)
        optimiser.step()
        optimiser.zero_grad()
        return loss.item()

    pieces = [loader(step).batches[0] for step in range(1 + _STEPS)]
    base, own = in_turns({"baseline": theirs, "prtt": lambda piece: updater.step(piece, 0, 1.0)}, pieces).values()
    detail = f"{median(own):.2f} s against {median(base):.2f} s, for {at_once} photos on {device}"
    row("A training step / the baseline's", f"{sum(own) / sum(base):.2f}x", detail)
