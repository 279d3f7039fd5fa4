"""SigLIP's embeddings of people, pairs, objects and single patches, pooled from the crops of one photo."""

import torch
from torch import Tensor

from prtt.model.crops import Crops, framed
from prtt.model.detections import SURE, Detections
from prtt.model.locator import cues, likeness
from prtt.nn.boxes import around, centres, sides
from prtt.pretrained.siglip import LOGIT_SCALE, pooled
from prtt.runtime.openvino_runtime import Runner
from prtt.scoring.phrase_table import PhraseBank

_OUTSIDE, _OTHERS = 1e-3, 0.03


def surroundings(crops: Crops, people: Detections, sizes: Tensor) -> Tensor:
    """Weights [P, 196] on the patches of each person's crop: the crop that they would have alone, less other people.

    What lies around a person says much about what they do, but a bystander must not be given a neighbour's action.
    """
    everyone = torch.arange(people.scores.shape[1], device=sizes.device)[None]
    own, window = (crops.cover(boxes, everyone)[0] for boxes in (people.boxes, framed(people.boxes, sizes)))
    count = everyone.shape[1]
    # Somewhat enlarged, to take in what they hold.
    reach = around(centres(people.boxes), 1.1 * sides(people.boxes))
    each = crops.cover(reach.repeat(1, count, 1), everyone.T.expand(-1, count).reshape(1, -1))[0].unflatten(
        0, (count, count)
    )
    counts = (people.scores >= SURE) & (everyone != everyone.T)
    others = (each * counts[..., None]).amax(1) * (1 - own)
    return window * (1 - (1 - _OTHERS) * others) + _OUTSIDE


def box_weights(crops: Crops, people: Tensor, *boxes: Tensor) -> Tensor:
    """Weights [N, 196] on what any of `boxes` [1, N, 4] cover, in the crops of the people [1, N]."""
    return torch.stack([crops.cover(each, people)[0] for each in boxes]).amax(0) + _OUTSIDE


def embed_regions(head: Runner, crops: Crops, people: Tensor, weights: Tensor) -> Tensor:
    """[N, 768] for `weights` [N, 196] on the crops of the people [N]."""
    assert crops.salience is not None
    owners = crops.owners[0, people, None] == torch.arange(crops.windows.shape[1], device=people.device)
    spread = (owners[..., None] * weights[:, None]).flatten(1)
    return head(pooled(crops.tokens[0], crops.salience[0], spread)[None])[0][0].clone()


def noun_cues(
    head: Runner,
    crops: Crops,
    people: Detections,
    around: Tensor,
    person: Tensor,
    nouns: Tensor,
    bank: PhraseBank | None,
    trim: bool = True,
) -> tuple[Tensor, Tensor]:
    """The locator's input for `nouns` [N, 768] in the crops of the people `person` [N], and each patch's `share`.

    A patch is embedded as if the head had attended to it alone.
    """
    assert bank is not None and crops.hidden is not None and crops.salience is not None
    owners, tokens, hidden = crops.owners[0, person], crops.tokens[0], crops.hidden[0]
    salience = crops.salience[0, owners]
    if trim:
        used, owners = owners.unique(return_inverse=True)
        tokens, hidden = tokens[used], hidden[used]
    patches = LOGIT_SCALE * head(tokens.flatten(0, 1)[None])[0].reshape(tokens.shape)
    own, every = (patches @ nouns.T)[owners, :, torch.arange(len(nouns), device=nouns.device)], patches @ bank.nouns.T
    fit, share = own - every.mean(-1)[owners], own - every.logsumexp(-1)[owners]
    body = crops.cover(people.boxes[:, person], person[None])[0]
    return cues(fit, share, likeness(hidden, tokens), owners, salience, body, around[person]), share
