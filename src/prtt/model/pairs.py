"""What either pair stage hands to the rest of the network."""

from typing import NamedTuple

from torch import Tensor

from prtt.model.encoder import Maps
from prtt.nn.boxes import take


class Scene(NamedTuple):
    """A batch of photos, or of samples that have labels but no pixels."""

    extent: Tensor  # [B, 2]: the width and height that the maps span, padding included, in the boxes' pixels
    maps: Maps | None = None
    cells: Tensor | None = None  # [B, H, W]: false where the memory is padding; None if it has none
    appearance: Tensor | None = None  # [B]: 0 hides a photo's pixels from the network; None hides nothing

    def gated(self, features: Tensor) -> Tensor:
        """Features [B, ...] that came from pixels, zeroed for the photos whose appearance is hidden."""
        if self.appearance is None:
            return features
        return features * self.appearance.reshape(-1, *[1] * (features.dim() - 1))


class Pairs(NamedTuple):
    """P_o and Q_o of Eq. 2, as padded rows [B, Q]."""

    person_boxes: Tensor  # corners in pixels
    object_boxes: Tensor  # the person's own box where there is no object
    object_classes: Tensor  # the number of object classes stands for "no object"
    object_scores: Tensor  # s^o
    interaction_logits: Tensor  # of s^i
    queries: Tensor
    valid: Tensor
    person_index: Tensor  # equal for the pairs of one person, whose pose is estimated once

    def take(self, index: Tensor) -> "Pairs":
        return Pairs(*(take(field, index) for field in self))

    def trimmed(self) -> "Pairs":
        """Without the trailing rows that are padding in every photo. This reads a value back from the device."""
        count = max(1, int(self.valid.sum(1).max()))
        return Pairs(*(field[:, :count] for field in self))
