"""A top-down pose model from `transformers`, such as ViTPose, in place of the built-in estimator."""

from functools import lru_cache

import torch
from torch import Tensor

from prtt.core.body import KEYPOINT_COUNT
from prtt.core.errors import PrttError
from prtt.nn.boxes import sides
from prtt.pretrained.hub import fetch


class ExternalPose:
    def __init__(self, source: str, device: torch.device) -> None:
        import transformers

        folder = fetch(source, "config.json", "preprocessor_config.json", "model.safetensors")
        transformers.logging.disable_progress_bar()
        try:
            if (kind := transformers.AutoConfig.from_pretrained(folder).model_type) != "vitpose":
                raise PrttError(f"{source} is a {kind} model, not a pose model of the ViTPose family")
            model, report = transformers.VitPoseForPoseEstimation.from_pretrained(folder, output_loading_info=True)
            self._processor = transformers.VitPoseImageProcessor.from_pretrained(folder)
        except PrttError:
            raise
        except Exception as error:  # transformers lets the errors of JSON, safetensors and torch through
            raise PrttError(f"cannot load the pose model {source} ({type(error).__name__})") from error
        if report["missing_keys"] or model.config.num_labels != KEYPOINT_COUNT:
            raise PrttError(f"{source} does not hold a whole model for COCO's {KEYPOINT_COUNT} keypoints")
        self._model, self._device = model.eval().to(device), device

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
