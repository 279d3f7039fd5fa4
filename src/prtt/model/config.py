"""What a model folder says about itself."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from prtt.core.phrases import noun
from prtt.model.encoder import LAYERS, QUERIES, WIDTH, Backbone
from prtt.model.scoring import AppearanceConfig, ScoringConfig
from prtt.model.settings import Count, Settings, Width

FORMAT_VERSION = 2
_CROP_WIDTH = 64


class FrozenConfig(Settings):
    """The pretrained networks, each a name on the model hub or a folder."""

    detr: str = "facebook/detr-resnet-50"
    backbone: Backbone = "resnet50"
    siglip: str = "google/siglip2-base-patch16-224"
    bert: str = "google-bert/bert-base-uncased"
    image_side: int = Field(700, ge=128, le=2000)
    """DETR sees each photo at about this many pixels squared."""
    crop_side: int = Field(224, ge=96, le=224, multiple_of=16)
    """SigLIP sees each crop at this many pixels squared. It was trained at 224."""


class PairedDetectionsConfig(Settings):
    kind: Literal["paired_detections"] = "paired_detections"
    layers: Count = 3
    label_sets: Count = 1
    min_score: float = Field(0.05, gt=0, lt=1)
    min_person_score: float = Field(0.2, gt=0, lt=1)
    duplicate_overlap: float = Field(0.6, gt=0, le=1)
    max_pairs: PositiveInt = 100
    """N_q: how many pairs, by falling interaction score, go on to the part states and the category decoder."""
    min_interaction_score: float = Field(0.004, ge=0, lt=1)


class LearnedQueriesConfig(Settings):
    """The paper's Interaction Instance Decoder. Such a model holds its own ResNet and encoder."""

    kind: Literal["learned_queries"] = "learned_queries"
    queries: int = Field(QUERIES, ge=1, le=QUERIES)
    """N_q."""
    layers: int = Field(LAYERS, ge=1, le=LAYERS)
    no_object: bool = True
    """Whether a verb may lack an object, as in V-COCO."""
    test_size: tuple[Width, Width] | None = (800, 1333)
    """A photo's short side, and the limit on its long side. Without it, `frozen.image_side` sets the size."""
    max_pairs: PositiveInt | None = None
    """How many of the likeliest queries go on to the part states and the category decoder. In the paper, all do."""
    person_pointer: bool = False
    """For short runs: DETR stays frozen, and each query points at a detected person in place of regressing a box."""


class PartsConfig(Settings):
    """The PSFE. The three switches are the columns of the paper's Table 3."""

    width: Width = 64
    gamma: float = Field(0.1, gt=0, le=100)
    roi_cells: Count = 3
    refinement: bool = True  # FR
    visual: bool = True  # PSFE_v
    semantic: bool = True  # PSFE_s
    named: bool = True
    """False after training without part-state labels: the states then mean nothing, and are not reported."""


class OwnVocabulary(Settings):
    """The objects that a model was taught, the verbs it saw without an object, and those it saw with one."""

    objects: tuple[str, ...]
    bare: tuple[str, ...]
    transitive: tuple[str, ...]


class TaughtConfig(Settings):
    """What fine-tuning added to a model, which keeps its other vocabularies."""

    labelled: tuple[tuple[str, str | None], ...] = Field(min_length=1)
    """Each verb with each object that the labels gave it, or with none."""
    trained: bool = True
    """False if the names alone scored better: the model then reports them as if they were typed."""

    @property
    def verbs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(verb for verb, _ in self.labelled))

    @property
    def bare(self) -> tuple[str, ...]:
        return tuple(verb for verb, name in self.labelled if name is None)

    @property
    def transitive(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(verb for verb, name in self.labelled if name is not None))

    @property
    def objects(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, name in self.labelled if name is not None))


class ModelConfig(Settings):
    format_version: Literal[2] = 2
    objects: tuple[str, ...]
    """The first is the class of people."""
    verbs: tuple[str, ...]
    vocabularies: tuple[Literal["everyday", "vcoco", "hico"], ...] | OwnVocabulary = ("everyday", "vcoco", "hico")
    """Built-in vocabularies, the default first, or the model's own."""
    taught: TaughtConfig | None = None
    frozen: FrozenConfig = FrozenConfig()
    pair_stage: PairedDetectionsConfig | LearnedQueriesConfig = Field(PairedDetectionsConfig(), discriminator="kind")
    features: Literal["detr", "crops"] = "detr"
    """What pose, part regions and the category decoder read: DETR's maps, or SigLIP's of each person's crop."""
    max_posed: PositiveInt = 40
    """How many people of a photo get a pose, and with it body parts."""
    pose_model: str | None = None
    """A `transformers` pose model, by name or folder, to use in place of the built-in estimator."""
    parts: PartsConfig | None = PartsConfig()
    appearance: AppearanceConfig | None = AppearanceConfig()
    scoring: ScoringConfig = ScoringConfig()
    width: Width = 128
    heads: Count = 4
    hidden: Width = 256
    category_layers: int = Field(2, ge=0, le=100)
    """With none, the verbs are read from the pair stage's queries, as in QPIC."""
    dropout: float = Field(0.0, ge=0, lt=1)
    provenance: dict[str, str] = Field(default_factory=dict)
    """Where the weights came from."""

    @property
    def geometry(self) -> bool:
        """Whether the network is told where things are, which lets it learn from samples without pixels."""
        return self.pair_stage.kind == "paired_detections"

    @property
    def on_crops(self) -> bool:
        """Whether the network needs nothing of DETR but boxes. Such a network also takes classes by name."""
        return self.features == "crops"

    @property
    def new_objects(self) -> tuple[str, ...]:
        """The taught objects that the detector has no class for."""
        known = set(map(noun, self.objects))
        return tuple(name for name in self.taught.objects if noun(name) not in known) if self.taught else ()

    @property
    def map_width(self) -> int:
        return _CROP_WIDTH if self.on_crops else WIDTH

    @property
    def detections(self) -> PairedDetectionsConfig:
        """`pair_stage`, for code that serves only that form."""
        assert isinstance(self.pair_stage, PairedDetectionsConfig)
        return self.pair_stage

    @property
    def test_size(self) -> tuple[int, int] | None:
        return self.pair_stage.test_size if isinstance(self.pair_stage, LearnedQueriesConfig) else None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.geometry and self.width != WIDTH:
            raise ValueError(f"learned queries start from DETR's, so the width must be {WIDTH}")
        if self.on_crops and not (self.geometry and self.appearance):
            raise ValueError("features from crops need paired detections and the appearance settings")
        if not (self.objects and self.verbs and self.vocabularies):
            raise ValueError("objects, verbs and vocabularies must not be empty")
        if self.width % self.heads:
            raise ValueError("the width must be a multiple of the number of heads")
        if self.parts is not None and not self.category_layers:
            raise ValueError("part states feed the category decoder: with no category_layers, set parts to null")
        return self
