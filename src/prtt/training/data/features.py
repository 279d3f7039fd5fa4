"""What the backbones make of each training photo, kept on disk so that a stopped run loses none of it."""

import hashlib
import os
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from prtt.inference.features import extract_features, pose_model
from prtt.model.crops import Crops
from prtt.model.detections import Detections
from prtt.model.encoder import Maps
from prtt.model.network import Features, Prtt
from prtt.model.pairs import Scene
from prtt.runtime.backbones import Backbones
from prtt.runtime.devices import map_tensors, to_device
from prtt.training.data.stored import stored_at

T = TypeVar("T")


class FeatureStore:
    """A photo takes about 1 MB for each crop. The features are those of a prediction, rounded to 16 bits."""

    def __init__(self, folder: Path, network: Prtt, backbones: Backbones) -> None:
        self.folder, self.network, self.backbones = folder, network, backbones

    @torch.no_grad()
    def read(self, photo: Path, given: Detections | None = None) -> Features:
        """With the people's keypoints. A store takes the same `given` boxes for a photo each time."""
        features = self.frozen(photo, given)
        assert features.people is not None
        scene, people = features.scene, features.people

        def estimate() -> dict[str, Tensor]:
            inputs: tuple[Scene, Detections] = in_32_bits(to_device((scene, people), self.backbones.device))
            named = self.network.config.pose_model is not None
            pose = pose_model(self.network, self.backbones.read(photo)[0][None], inputs[0].extent) if named else None
            return {"keypoints": self.network.eval().keypoints(*inputs, pose)}

        people = people._replace(**stored_at(self._path(photo, "keypoints"), estimate))
        return features._replace(people=people)

    @torch.no_grad()
    def frozen(self, photo: Path, given: Detections | None = None) -> Features:
        """All that needs no trained layer but DETR's heads."""
        stored = stored_at(self._path(photo, "frozen"), lambda: self._extract(photo, given))

        def fields(record: str) -> dict[str, Tensor]:
            return {name.partition(".")[2]: x for name, x in stored.items() if name.startswith(f"{record}.")}

        maps, crops = fields("maps"), fields("crops")
        scene = Scene(stored["extent"], Maps(**maps) if maps else None, crops=Crops(**crops) if crops else None)
        people, things = Detections(**fields("people")), Detections(**fields("things"))
        return Features(scene, None, people, things, stored.get("proposals"), stored.get("chances"))

    def _extract(self, photo: Path, given: Detections | None) -> dict[str, Tensor]:
        pixels, size = self.backbones.read(photo)
        sizes = torch.tensor([size], dtype=torch.float32, device=pixels.device)
        scene, _, people, things, proposals, chances = extract_features(
            self.network, self.backbones, pixels[None], sizes, to_device(given, sizes.device)
        )
        stored = {"extent": sizes}
        if proposals is not None and chances is not None:
            stored |= {"proposals": proposals, "chances": chances}
        for record, content in {"maps": scene.maps, "crops": scene.crops, "people": people, "things": things}.items():
            for name, x in content._asdict().items() if content else ():
                if x is not None:
                    stored[f"{record}.{name}"] = x.half() if x.dim() == 4 else x
        return stored

    def _path(self, photo: Path, kind: str) -> Path:
        return self.folder / kind / f"{hashlib.sha256(os.fsencode(photo)).hexdigest()[:24]}.safetensors"


def in_32_bits(record: T) -> T:
    """Stored features, in any nesting of records, as the network takes them."""
    return map_tensors(lambda x: x.float() if x.is_floating_point() else x, record)
