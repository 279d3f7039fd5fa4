import json
import shutil
import string

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from prtt import PrttError
from prtt.core.classes import OBJECTS
from prtt.pretrained.detectors import HubDetector

TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODER = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
LABELS = ["Person", "motorbike", "aeroplane", "sofa", "tvmonitor", "pottedplant", "diningtable", "Hard Hat", "N/A"]


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def rt_detr(tmp_path_factory):
    torch.manual_seed(0)
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 8, 8], depths=[1, 1, 1, 1], out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[8, 8, 8],
        encoder_hidden_dim=32,
        decoder_in_channels=[32, 32, 32],
        num_queries=150,
        id2label=dict(enumerate(LABELS)),
        **DECODER,
    )
    processor = transformers.RTDetrImageProcessor(size={"height": 128, "width": 128})
    return saved(tmp_path_factory.mktemp("rt_detr"), transformers.RTDetrForObjectDetection(config), processor)


@pytest.fixture(scope="module")
def owlv2(tmp_path_factory):
    torch.manual_seed(0)
    pieces = [*string.ascii_lowercase, *(f"{x}</w>" for x in string.ascii_lowercase)]
    vocabulary = {piece: n for n, piece in enumerate(["!", *pieces, "<|startoftext|>", "<|endoftext|>"])}
    text = TINY | {"vocab_size": len(vocabulary), "max_position_embeddings": 32, "bos_token_id": 53, "eos_token_id": 54}
    vision = TINY | {"image_size": 64, "patch_size": 16}
    model = transformers.Owlv2ForObjectDetection(
        transformers.Owlv2Config(text_config=text, vision_config=vision, projection_dim=16)
    )
    for layer in (model.box_head.dense2, model.class_head.logit_shift, model.class_head.logit_scale):
        torch.nn.init.zeros_(layer.weight)  # so each box is its own patch, and each score a cosine's sigmoid
    processor = transformers.Owlv2Processor(
        transformers.Owlv2ImageProcessor(size={"height": 64, "width": 64}),
        transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!"),
    )
    return saved(tmp_path_factory.mktemp("owlv2"), model, processor)


@pytest.fixture(scope="module")
def grounding_dino(tmp_path_factory):
    """Whole words are tokens. The model expects the full stop, the start and the end to be numbered as in BERT."""
    words = sorted({word for name in OBJECTS for word in name.split()} | {"safety", "vest"})
    vocabulary = {f"[unused{n}]": n for n in range(1200)}
    for piece, n in [("[PAD]", 0), ("[UNK]", 100), ("[CLS]", 101), ("[SEP]", 102), (".", 1012)]:
        vocabulary[piece] = vocabulary.pop(f"[unused{n}]")
    vocabulary |= {word: 1200 + n for n, word in enumerate(words)}
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4]),
        text_config=TINY | {"model_type": "bert", "vocab_size": len(vocabulary)},
        max_text_len=100,
        num_queries=5,
        **DECODER,
    )
    processor = transformers.GroundingDinoProcessor(
        transformers.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 160}),
        transformers.BertTokenizer(vocab=vocabulary),
    )
    return saved(tmp_path_factory.mktemp("dino"), transformers.GroundingDinoForObjectDetection(config), processor)


def test_detr_from_the_hub_finds_the_person_and_the_tie(portrait):
    detector = HubDetector("facebook/detr-resnet-50")
    found = detector(portrait, ["ignored"])
    assert not detector.zero_shot and {"person", "tie"} <= set(found.names[:3]) and set(found.names) <= set(OBJECTS)
    x1, y1, x2, y2 = found.boxes[found.names.index("tie")]
    assert 190 < x1 < x2 < 330 and 350 < y1 < y2 < 560


def test_the_hundred_best_boxes_come_back_inside_the_photo(rt_detr, portrait):
    found = HubDetector(str(rt_detr))(portrait.convert("L"))
    assert len(found) == 100 and (np.diff(found.scores) <= 0).all()
    assert found.boxes.min() >= 0 and (found.boxes[:, 2:].max(0) <= portrait.size).all() and found.boxes.max() > 300


@pytest.mark.parametrize(
    ("number", "name"),
    list(enumerate(["person", "motorcycle", "airplane", "couch", "tv", "potted plant", "dining table", "Hard Hat"])),
)
def test_weak_boxes_are_kept_and_cocos_classes_are_spelled_as_coco_does(rt_detr, portrait, number, name):
    detector = HubDetector(str(rt_detr))
    head = detector._model.model.decoder.class_embed[-1].requires_grad_(False)
    head.weight.zero_()
    head.bias.fill_(torch.tensor(0.04).logit())
    assert len(detector(portrait)) == 0
    head.bias[number] = torch.tensor(0.06).logit()
    assert set(detector(portrait).names) == {name}


def test_owlv2s_boxes_allow_for_its_padding(owlv2, portrait):
    """It pads 400 x 200 to a square of 4 x 4 patches, and centres a box on each one's lower right corner."""
    found = HubDetector(str(owlv2))(portrait.resize((400, 200)), ["a name far longer than its text tower can read"])
    corners = {(round(x1), round(y1)) for x1, y1, *_ in found.boxes}
    assert corners == {(x, y) for x in (50, 150, 250, 350) for y in (50, 150)}


def test_a_zero_shot_detector_looks_for_typed_names_and_returns_them_as_typed(owlv2, portrait):
    detector = HubDetector(str(owlv2))
    favourite = detector._processor.tokenizer("a photo of a safety vest").input_ids

    def favour(_, __, given, outputs):
        assert len(given["input_ids"]) == 81
        chosen = (given["input_ids"][:, : len(favourite)] == torch.tensor(favourite)).all(1)
        outputs.logits[:] = torch.where(chosen, 2.0, -9.0)

    detector._model.register_forward_hook(favour, with_kwargs=True)
    assert set(detector(portrait, ["Safety Vest", "Bicycle"]).names) == {"Safety Vest"}


@pytest.mark.parametrize(("word", "name"), [("person", "person"), ("racket", "tennis racket"), ("vest", "Safety Vest")])
def test_grounding_dinos_tokens_become_whole_names_over_several_sentences(grounding_dino, portrait, word, name):
    detector, lengths = HubDetector(str(grounding_dino)), []
    token = detector._processor.tokenizer.convert_tokens_to_ids(word)

    def favour(_, __, given, outputs):
        lengths.append(given["input_ids"].shape[1])
        outputs.logits[..., : lengths[-1]] = torch.where(given["input_ids"] == token, 2.0, -9.0)

    detector._model.register_forward_hook(favour, with_kwargs=True)
    assert set(detector(portrait, ["Safety Vest", "..."]).names) == {name}
    assert len(lengths) == 2 and max(lengths) <= 100


def without_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.enc_score_head.weight"]
    save_file({name: x.clone() for name, x in weights.items()}, folder / "fewer", {"format": "pt"})
    (folder / "fewer").replace(folder / "model.safetensors")


def configured(**changes):
    def change(folder):
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (without_a_weight, "lacks 1 weights, such as model.enc_score_head.weight"),
        (lambda x: (x / "model.safetensors").rename(x / "pytorch_model.bin"), "only as safetensors"),
        (lambda x: (x / "model.safetensors").write_bytes(b"cut"), "cannot load the detector"),
        (lambda x: (x / "preprocessor_config.json").unlink(), "no preprocessor_config.json"),
        (lambda x: (x / "config.json").write_text("[]"), "cannot load the detector"),
        (configured(model_type="bert"), "not an object detector"),
        (configured(model_type="own", auto_map={"AutoConfig": "own.Config"}), "not an object detector"),
        (configured(id2label=dict(enumerate("abcdefghi"))), "finds no people"),
        (configured(id2label={0: "person"}), "do not fit its config.json"),
    ],
)
def test_a_folder_that_cannot_serve_is_refused_in_one_line(rt_detr, tmp_path, damage, message):
    damage(folder := shutil.copytree(rt_detr, tmp_path / "model"))
    with pytest.raises(PrttError, match=message) as refusal:
        HubDetector(str(folder))
    assert "\n" not in str(refusal.value)


def test_a_zero_shot_detector_without_its_tokenizer_is_refused(owlv2, tmp_path):
    folder = shutil.copytree(owlv2, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises(PrttError, match="no tokenizer"):
        HubDetector(str(folder))
