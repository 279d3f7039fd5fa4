"""Scenes of flat colours, and a detector that reads them, for testing everything around the network."""

from fractions import Fraction
from itertools import repeat
from types import SimpleNamespace

import numpy as np
from PIL import Image, ImageDraw

from prtt import Detections, PrttError
from prtt.core.interactions import Instance, Interaction, PartState
from prtt.media.images import read_image
from prtt.result import Result


def scene(x=20, holding=True, size=(192, 96)):
    """A red person whose left edge is at `x`, beside a blue cup if `holding`."""
    image = Image.new("RGB", size)
    pen = ImageDraw.Draw(image)
    pen.rectangle((x, 10, x + 29, 79), (255, 0, 0))
    if holding:
        pen.rectangle((x + 34, 40, x + 45, 51), (0, 0, 255))
    return image


def box_of(image, channel):
    pixels = np.asarray(image).astype(int)
    return Image.fromarray(2 * pixels[..., channel] - pixels.sum(-1) > 128).getbbox()


class SceneDetector:
    """Each person stands, and holds the first object. `objects` and `verbs` rename the cup and the holding."""

    threshold = 0.35
    fingerprint = "scenes"

    def __init__(self):
        self.config = SimpleNamespace(scoring=SimpleNamespace(threshold=self.threshold, verb_thresholds={}))
        self.seen = []
        self.fail_after = None

    def verb_thresholds(self, verbs=None, **options):
        return {} if verbs else self.config.scoring.verb_thresholds

    def predict(self, source, *, detections=None, bgr=False, threshold=None, verbs=None, vocabulary=None, **options):
        if vocabulary == "unknown":
            raise PrttError("there is no vocabulary 'unknown'")
        if len(self.seen) == self.fail_after:
            raise KeyboardInterrupt
        image = read_image(source[..., ::-1] if bgr and isinstance(source, np.ndarray) else source)
        name = "" if isinstance(source, Image.Image | np.ndarray) else str(source)
        self.seen.append(name)
        self.options = options
        if detections is None:
            instances = self.detect(image, (options.get("objects") or ["cup"])[0])
        else:
            given = Detections.of(detections).inside(*image.size)
            boxes = map(tuple, given.boxes.tolist())
            instances = list(map(Instance, given.names, boxes, given.scores.tolist(), given.ids))
        least = self.threshold if threshold is None else threshold
        found = [each for each in self.relate(image, instances, verbs[0] if verbs else "hold") if each.score >= least]
        if detections is None and not any(each.object for each in found):
            instances = [each for each in instances if each.is_person]
        return Result(name, *image.size, sorted(found, key=lambda each: -each.score), instances=instances)

    def detect(self, image, noun):
        found = [Instance("person", box_of(image, 0), 0.95), Instance(noun, box_of(image, 2), 0.7)]
        return [each for each in found if each.box]

    def relate(self, image, instances, verb):
        things = [(index, each) for index, each in enumerate(instances) if not each.is_person]
        for index, person in enumerate(instances):
            if person.is_person:
                who = {"person_index": index, "person_id": person.id}
                for target, thing in things[:1]:
                    hand = PartState("right_hand", "hold", 0.8, (person.box[2], thing.box[1]))
                    what = {"object_index": target, "object_id": thing.id}
                    yield Interaction(person.box, thing.box, thing.name, verb, 0.9, (hand,), **who, **what)
                yield Interaction(person.box, None, None, "stand", 0.2, **who)

    def predict_many(self, sources, *, detections=None, **options):
        for source, given in zip(sources, repeat(None) if detections is None else detections, strict=False):
            try:
                size = read_image(source).size
                if given is not None:
                    Detections.of(given).inside(*size)
            except PrttError as error:
                yield error
            else:
                yield self.predict(source, detections=given, **options)


def write_clip(path, images, times=None, *, turn=None, pixel_aspect=None, index_first=True):
    """Ten frames a second, unless `times` are given. `turn` is (degrees anticlockwise, mirrored)."""
    import av

    options = {"movflags": "+faststart"} if index_first and path.suffix == ".mp4" else {}
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream("libx264", 10, {"preset": "ultrafast", "crf": "12", "g": "5"})
        stream.codec_context.width, stream.codec_context.height = images[0].size
        if times:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(1000 * times[number]) if times else 100 * number, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
