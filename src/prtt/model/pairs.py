"""What the stages of the network hand to each other."""

from typing import NamedTuple

from torch import Tensor

from prtt.model.classes import Classes
from prtt.model.crops import Crops
from prtt.model.encoder import Maps
from prtt.nn.boxes import take


class Scene(NamedTuple):
    """A batch of photos, as DETR's maps or as SigLIP's crops. Samples that have labels but no pixels have neither."""

    extent: Tensor  # [B, 2]: the width and height that the maps span, padding included, in the boxes' pixels
    maps: Maps | None = None
    cells: Tensor | None = None  # [B, H, W]: false where the memory is padding; None if it has none
    appearance: Tensor | None = None  # [B]: 0 hides a photo's pixels from the network; None hides nothing
    crops: Crops | None = None
    classes: Classes | None = None  # None: only the network's own, without their names

    def gated(self, features: Tensor) -> Tensor:
        """Features [B, ...] that came from pixels, zeroed for the photos whose appearance is hidden."""
        if self.appearance is None:
            return features
        return features * self.appearance.reshape(-1, *[1] * (features.dim() - 1))


class VisualFeatures(NamedTuple):
    """The maps [B, C, H, W] that the PSFE and the category decoder read: DETR's, or a mosaic of the crops."""

    regions: Tensor  # F_d
    memory: Tensor  # F_enc
    extent: Tensor
    crops: Crops | None

    def shares(self, boxes: Tensor, people: Tensor) -> Tensor:
        """Boxes [B, N, 4] that belong to the people [B, N], as shares of the maps."""
        return boxes / self.extent.repeat(1, 2)[:, None] if self.crops is None else self.crops.in_mosaic(boxes, people)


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
    object_index: Tensor  # the row of the object's detection; -1 where there is none

    def take(self, index: Tensor) -> "Pairs":
        return Pairs(*(take(field, index) for field in self))

    def trimmed(self) -> "Pairs":
        """Without the trailing rows that are padding in every photo. This reads a value back from the device."""
        count = max(1, int(self.valid.sum(1).max()))
        return Pairs(*(field[:, :count] for field in self))
