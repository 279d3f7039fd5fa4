"""Eq. 11."""

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.core.body import PARTS
from prtt.model.part_states import PartStates
from prtt.training.data.examples import IDLE_STATES


def part_losses(parts: PartStates, states: Tensor) -> dict[str, Tensor]:
    """The mean over labelled pairs and their parts. `states` [B, Q, 10, 31] is NaN for every other pair."""
    labelled = ~states[..., 0, 0].isnan()
    targets, count = states[labelled], labelled.sum().clamp_min(1) * len(PARTS)
    active = 1 - targets[:, torch.arange(len(PARTS)), torch.from_numpy(IDLE_STATES)]
    return {
        name: F.binary_cross_entropy_with_logits(logits[labelled].float(), target, reduction="sum") / count
        for name, logits, target in (
            ("part_weight", parts.weight_logits, active),
            ("part_state", parts.state_logits, targets),
        )
    }
