"""What a model folder says about itself."""

from pydantic import BaseModel, ConfigDict, Field

from prtt.model.encoder import Backbone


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
