"""A tiny dataset made from one public-domain photo: where the portrait stands decides what she does with her tie."""

import json

import numpy as np
from PIL import Image

PERSON, TIE = np.array([0, 20, 512, 600]), np.array([224, 413, 297, 532])
FACE = [(265, 220), (305, 190), (225, 190), (350, 215), (178, 215), (450, 440), (90, 440)]


def write_portraits(folder, portrait, count, verbs=("hold_obj", "look_obj"), thing="tie"):
    """labels.json, with keypoints and part states. Odd photos are grey, and have the second verb."""
    (folder / "images").mkdir(parents=True)
    rng, images, boxes, interactions = np.random.default_rng(0), [], [], []
    for number in range(count):
        scale, shift = rng.uniform(0.5, 0.6), np.array([rng.integers(10, 150), 0])
        figure = portrait.resize((round(512 * scale), round(600 * scale)))
        photo = Image.new("RGB", (480, figure.height), "grey")
        photo.paste(figure.convert("L") if number % 2 else figure, tuple(shift.tolist()))
        photo.save(folder / "images" / f"{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": 480, "height": photo.height})
        for kind, box in enumerate((PERSON, TIE)):
            bbox = [*(box[:2] * scale + shift), *((box[2:] - box[:2]) * scale - 1)]
            boxes.append({"id": 2 * number + kind, "image_id": number, "category_id": 1 + kind, "bbox": bbox})
        seen = np.column_stack([np.array(FACE) * scale + shift, np.full(len(FACE), 2)])
        boxes[-2]["keypoints"] = [*seen.ravel(), *[0] * 30]
        parts = [{"part": "right_hand", "state": "hold"}]
        interactions.append(
            {"person_id": 2 * number, "object_id": 2 * number + 1, "verb": verbs[number % 2], "parts": parts}
        )
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": thing}]
    labels = {"images": images, "annotations": boxes, "categories": categories, "interactions": interactions}
    (folder / "labels.json").write_text(json.dumps(labels | {"verbs": list(verbs)}))
    return folder / "labels.json"
