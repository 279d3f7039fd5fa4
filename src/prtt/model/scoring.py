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


class CaptionGains(Settings):
    sharpness: float = Field(1.0, gt=0)
    favour: float = Field(1.0, ge=0)
    against: float = Field(0.5, ge=0)


class AppearanceConfig(Settings):
    """SigLIP's look at the likeliest pairs."""

    views: Count = 2
    side: int = Field(224, ge=64, le=448, multiple_of=16)
    min_strength: float = Field(0.2, ge=0, le=1)
    """A view after the first is spent only on a pair this strong: the mean of its interaction and verb scores."""
    captions: dict[str, CaptionGains] = Field(default_factory=dict)
    """By vocabulary, or "typed": how far SigLIP's comparison with each verb's caption moves a score."""
    probe: bool = False
    """Whether a linear layer, trained on the user's photos, reads SigLIP's embedding."""
