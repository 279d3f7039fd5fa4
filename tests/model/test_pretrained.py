"""The frozen networks are written in this package, so they are checked against the originals."""

import torch
import torch.nn.functional as F
import transformers

from prtt.core.classes import COCO_NAMES
from prtt.model.config import FrozenConfig
from prtt.model.detr import Detr, corners
from prtt.nn.resizing import to_pixels
from prtt.pretrained.siglip import Siglip, SiglipHead, pooled

NAMES = FrozenConfig()


@torch.no_grad()
def test_detr_gives_what_transformers_gives(portrait, heads):
    pixels = to_pixels(portrait, (224, 288))[None]
    ours = Detr.from_pretrained(NAMES.detr)
    logits, boxes = heads(ours(pixels)[-1])

    mean, deviation = (torch.tensor(x)[:, None, None] for x in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    theirs = transformers.DetrForObjectDetection.from_pretrained(NAMES.detr).eval()((pixels / 255 - mean) / deviation)
    torch.testing.assert_close(logits, theirs.logits[..., [*COCO_NAMES, 91]], atol=5e-3, rtol=0)
    torch.testing.assert_close(boxes, corners(theirs.pred_boxes), atol=1e-3, rtol=0)


@torch.no_grad()
def test_siglip_gives_what_transformers_gives(portrait):
    pixels = to_pixels(portrait, (224, 224))[None]
    tokens, salience, _ = Siglip.from_pretrained(NAMES.siglip)(pixels)
    ours = SiglipHead.from_pretrained(NAMES.siglip)(pooled(tokens, salience, torch.ones(1, 196))[None])[0][0]
    theirs = transformers.SiglipVisionModel.from_pretrained(NAMES.siglip).eval()(pixels / 127.5 - 1).pooler_output
    torch.testing.assert_close(ours, F.normalize(theirs, dim=-1), atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_smaller_crop_gives_what_transformers_gives_on_the_usual_grid(portrait):
    pixels = to_pixels(portrait, (192, 192))[None]
    hidden = Siglip.from_pretrained(NAMES.siglip)(pixels)[2]
    tower = transformers.SiglipVisionModel.from_pretrained(NAMES.siglip).eval()
    fifth = tower(pixels / 127.5 - 1, interpolate_pos_encoding=True, output_hidden_states=True).hidden_states[5]
    theirs = F.interpolate(F.layer_norm(fifth, [768]).mT.unflatten(2, (12, 12)), (14, 14), mode="bilinear")
    torch.testing.assert_close(hidden[..., :768], theirs.flatten(2).mT, atol=1e-3, rtol=0)
