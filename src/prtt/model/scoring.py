"""The settings that turn the network's outputs into reported scores."""

from pydantic import Field

from prtt.model.settings import Count, Settings


class ScoringConfig(Settings):
    object_power: float = Field(0.25, ge=0)
    interaction_power: float = Field(0.25, ge=0)
    """The paper's powers are 1. Lower ones let the verbs, which see the pose, overrule the pair stage."""
    nms_overlap: float = Field(0.7, gt=0, le=1)
    """Pairwise NMS compares this with person IoU x sqrt(object IoU)."""
    soft_overlap: float | None = Field(None, gt=0, le=1)
    """Above this smaller overlap, the lesser pair is marked down, unless the vocabulary is a benchmark's."""
    rivalry: float = Field(0.0, ge=0)
    """A score is multiplied by its share of all that its person scores for the verb, raised to this power."""
    nms_across_classes: bool = True
    """Whether one thing seen as both a fork and a knife is a duplicate. The paper compares within a class."""
    threshold: float = Field(0.35, ge=0, le=1)
    verb_thresholds: dict[str, float] = Field(default_factory=dict)
    """Exceptions to `threshold`."""


class AppearanceConfig(Settings):
    """SigLIP's look at each person."""

    crops: Count = 8
    """The most in a photo. Beyond that, people share the last."""
    probe: bool = False
    """Whether a linear layer, trained on the user's photos, reads SigLIP's embedding of each pair."""
