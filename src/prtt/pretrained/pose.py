"""A top-down pose model from `transformers`, such as ViTPose, in place of the built-in estimator."""

from functools import lru_cache

import torch
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.core.errors import PrttError
from prtt.nn.boxes import sides
from prtt.pretrained.hub import explained, fetch, load_whole


class ExternalPose:
    def __init__(self, source: str, device: torch.device) -> None:
        import transformers

        folder = fetch(source, "config.json", "preprocessor_config.json", "model.safetensors")
        with explained(f"cannot load the pose model {source}"):
            kind = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type
            if kind != "vitpose":
                raise PrttError(f"{source} is a {kind} model, not a pose model of the ViTPose family")
            model = load_whole(transformers.VitPoseForPoseEstimation, folder, source)
            self._processor = transformers.VitPoseImageProcessor.from_pretrained(folder)
        if model.config.num_labels != KEYPOINT_COUNT:
            raise PrttError(f"{source} does not hold a whole model for COCO's {KEYPOINT_COUNT} keypoints")
        self._model, self._device = model.to(device), device

    @torch.no_grad()
    def __call__(self, pixels: Tensor, person_boxes: Tensor, sizes: Tensor) -> Tensor:
        """Keypoints [B, P, 17, 3] for boxes [B, P, 4], where the bytes [B, 3, H, W] span `sizes` [B, 2]."""
        scale = (sizes.new_tensor([pixels.shape[3], pixels.shape[2]]) / sizes)[:, None]
        boxes = torch.cat([person_boxes[..., :2] * scale, (sides(person_boxes) * scale).clamp_min(2)], -1).tolist()
        photos = list(pixels.permute(0, 2, 3, 1).cpu().numpy())
        crops = self._processor(photos, boxes=boxes, return_tensors="pt").pixel_values.to(self._device)
        # ViTPose+ has one expert for each dataset that it was trained on. COCO's is the first.
        outputs = self._model(crops, dataset_index=torch.zeros(len(crops), dtype=torch.long, device=self._device))
        outputs.heatmaps = outputs.heatmaps.float()  # they go through NumPy, which lacks mixed precision's bfloat16
        found = self._processor.post_process_pose_estimation(outputs, boxes=boxes)
        points, scores = (
            torch.stack([torch.stack([person[key] for person in photo]) for photo in found]).to(person_boxes)
            for key in ("keypoints", "scores")
        )
        return torch.cat([points / scale[:, None], scores[..., None].clamp(0, 1)], -1)


external_pose = lru_cache(maxsize=2)(ExternalPose)
"""Loads each model once."""
