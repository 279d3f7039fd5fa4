"""Scenes of flat colours, and a detector that reads them, for testing everything around the network."""

from fractions import Fraction

import numpy as np
from PIL import Image, ImageDraw

from prtt import PrttError
from prtt.core.interactions import Interaction, PartState, Result
from prtt.media.images import read_image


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
    threshold = 0.35
    fingerprint = "scenes"

    def __init__(self):
        self.seen = []
        self.fail_after = None

    def predict(self, source, *, threshold=None, verbs=None, vocabulary=None, **options):
        if vocabulary == "unknown":
            raise PrttError("there is no vocabulary 'unknown'")
        if len(self.seen) == self.fail_after:
            raise KeyboardInterrupt
        image = read_image(source)
        name = "" if isinstance(source, Image.Image) else str(source)
        self.seen.append(name)
        self.options = options
        person, cup, found = box_of(image, 0), box_of(image, 2), []
        if person and cup:
            hand = PartState("right_hand", "hold", 0.8, (person[2], cup[1]))
            found.append(Interaction(person, cup, "cup", verbs[0] if verbs else "hold", 0.9, (hand,)))
        if person:
            found.append(Interaction(person, None, None, "stand", 0.2))
        least = self.threshold if threshold is None else threshold
        return Result(name, *image.size, [each for each in found if each.score >= least])

    def predict_many(self, sources, **options):
        for source in sources:
            try:
                read_image(source)
            except PrttError as error:
                yield error
            else:
                yield self.predict(source, **options)


def write_clip(path, images, times=None, *, turn=None, pixel_aspect=None, index_first=True):
    """Ten frames a second, unless `times` are given. `turn` is (degrees anticlockwise, mirrored)."""
    import av

    options = {"movflags": "+faststart"} if index_first and path.suffix == ".mp4" else {}
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream("libx264", 10, {"preset": "ultrafast", "crf": "12", "g": "5"})
        stream.width, stream.height = images[0].size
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
