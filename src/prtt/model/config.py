"""What a model folder says about itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from prtt.model.encoder import Backbone

FORMAT_VERSION = 1


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    cause = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{'.'.join(map(str, problem['loc']))}: {cause}".removeprefix(": ")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FrozenConfig(Settings):
    """The pretrained networks, each a name on the model hub or a folder."""

    detr: str = "facebook/detr-resnet-50"
    backbone: Backbone = "resnet50"
    siglip: str = "google/siglip-base-patch16-224"
    bert: str = "google-bert/bert-base-uncased"
    image_side: int = Field(700, ge=128, le=2000)
    """DETR sees each photo at about this many pixels squared."""


class PairedDetectionsConfig(Settings):
    kind: Literal["paired_detections"] = "paired_detections"
    layers: PositiveInt = 3
    label_sets: PositiveInt = 1
    min_score: float = Field(0.05, gt=0, lt=1)
    min_person_score: float = Field(0.2, gt=0, lt=1)
    duplicate_overlap: float = Field(0.6, gt=0, le=1)
    max_pairs: PositiveInt = 100
    """N_q: how many pairs, by falling interaction score, go on to the part states and the category decoder."""
    min_interaction_score: float = Field(0.004, ge=0, lt=1)


class PartsConfig(Settings):
    """The PSFE. The three switches are the columns of the paper's Table 3."""

    width: PositiveInt = 64
    gamma: float = Field(0.1, gt=0)
    roi_cells: PositiveInt = 3
    refinement: bool = True  # FR
    visual: bool = True  # PSFE_v
    semantic: bool = True  # PSFE_s


class ScoringConfig(Settings):
    object_power: float = Field(0.25, ge=0)
    interaction_power: float = Field(0.25, ge=0)
    """The paper's powers are 1. Lower ones let the verbs, which see the pose, overrule the pair stage."""
    nms_overlap: float = Field(0.7, gt=0, le=1)
    """Pairwise NMS compares this with person IoU x sqrt(object IoU)."""
    nms_across_classes: bool = True
    """Whether one thing seen as both a fork and a knife is a duplicate. The paper compares within a class."""
    threshold: float = Field(0.35, ge=0, le=1)
    verb_thresholds: dict[str, float] = {}
    """Exceptions to `threshold`."""


class CaptionGains(Settings):
    sharpness: float = Field(1.0, gt=0)
    favour: float = Field(1.0, ge=0)
    against: float = Field(0.5, ge=0)


class AppearanceConfig(Settings):
    """SigLIP's look at the likeliest pairs."""

    views: PositiveInt = 2
    side: int = Field(224, ge=64, le=448, multiple_of=16)
    min_strength: float = Field(0.3, ge=0, le=1)
    """A view after the first is spent only on a pair that scores this much."""
    captions: dict[str, CaptionGains] = {}
    """By vocabulary, or "typed": how far SigLIP's comparison with each verb's caption moves a score."""
    probe: bool = False
    """Whether a linear layer, trained on the user's photos, reads SigLIP's embedding."""


class OwnVocabulary(Settings):
    """The objects that a model was taught, the verbs it saw without an object, and those it saw with one."""

    objects: tuple[str, ...]
    bare: tuple[str, ...]
    transitive: tuple[str, ...]


class ModelConfig(Settings):
    format_version: Literal[1] = 1
    objects: tuple[str, ...]
    """The first is the class of people."""
    verbs: tuple[str, ...]
    vocabularies: tuple[Literal["everyday", "vcoco", "hico"], ...] | OwnVocabulary = ("everyday", "vcoco", "hico")
    """Built-in vocabularies, the default first, or the model's own."""
    frozen: FrozenConfig = FrozenConfig()
    pair_stage: PairedDetectionsConfig = PairedDetectionsConfig()
    parts: PartsConfig | None = PartsConfig()
    appearance: AppearanceConfig | None = AppearanceConfig()
    scoring: ScoringConfig = ScoringConfig()
    width: PositiveInt = 128
    heads: PositiveInt = 4
    hidden: PositiveInt = 256
    category_layers: PositiveInt = 2
    dropout: float = Field(0.0, ge=0, lt=1)
    provenance: dict[str, str] = {}
    """Where the weights came from."""

    @property
    def geometry(self) -> bool:
        """Whether the network is told where things are, which lets it learn from samples without pixels."""
        return self.pair_stage.kind == "paired_detections"
