"""Scenes with several people, told apart by their clothes, and a detector that counts its work."""

import numpy as np
from PIL import Image, ImageDraw

from prtt.core.interactions import Instance
from tests.scenes import SceneDetector

CLOTHES = {"red": (230, 30, 30), "green": (30, 200, 30), "white": (240, 240, 240)}
BALL = (30, 30, 240)


def stage(ball=None, floor=(70, 70, 70), **lefts):
    """People of 40 x 100 by the colour of their clothes, the last in front, and a ball at (x, y)."""
    image = Image.new("RGB", (480, 200), floor)
    pen = ImageDraw.Draw(image)
    for colour, left in lefts.items():
        pen.rectangle((left, 60, left + 39, 159), CLOTHES[colour])
    if ball:
        pen.rectangle((*ball, ball[0] + 15, ball[1] + 15), BALL)
    return image


class StageDetector(SceneDetector):
    """Only someone within 60 pixels of the ball holds it."""

    def __init__(self):
        super().__init__()
        self.calls = []  # for each, None if the whole photo was searched, or the boxes that were given

    def predict(self, source, *, detections=None, **options):
        self.calls.append(detections)
        return super().predict(source, detections=detections, **options)

    def detect(self, image, noun):
        pixels, found = np.asarray(image).astype(int), []
        for name, colour in [*(("person", each) for each in CLOTHES.values()), (noun, BALL)]:
            box = Image.fromarray(np.abs(pixels - colour).max(-1) < 20).getbbox()
            if box and box[2] - box[0] >= 12:
                found.append(Instance(name, box, 0.9))
        return sorted(found, key=lambda each: each.box)

    def relate(self, image, instances, verb):
        for each in super().relate(image, instances, verb):
            if each.object_box is None or abs(each.object_box[0] - each.person_box[0]) <= 60:
                yield each
