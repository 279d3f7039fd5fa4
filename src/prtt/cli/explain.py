"""`prtt explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from prtt.cli.options import Device, OnlyObjects, OnlyVerbs, words
from prtt.core.errors import PrttError
from prtt.core.files import atomic_path, output_suffix, refuse_overwrite
from prtt.core.text import printable

_FORMATS = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
_EVERYTHING = 1_000_000


def explain(
    photo: Annotated[Path, Argument(metavar="PHOTO", help="The photo to explain.")],
    out: Annotated[Path, Option(metavar="FILE", help="The figure: .png, .jpg, .pdf or .svg.")] = Path("explain.png"),
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="DIR", help="A model folder; default is the shipped model. Give two to compare."),
    ] = None,
    vocabulary: Annotated[
        str | None, Option(metavar="NAME", help="By default, the first that every model has.")
    ] = None,
    only_verbs: OnlyVerbs = None,
    only_objects: OnlyObjects = None,
    top_k: Annotated[int, Option(metavar="K", min=1, max=12, help="How many of the first model's pairs.")] = 3,
    device: Device = "auto",
) -> None:
    """Show where both decoders looked, and what each body part does."""
    from prtt.core.instances import group_by_pair
    from prtt.media.images import read_image

    names = models or ["default"]
    if len(names) > 2:
        raise PrttError("give one --model, or two to compare")
    filters = {"only_verbs": words("--only-verbs", only_verbs), "only_objects": words("--only-objects", only_objects)}
    output_suffix(out, _FORMATS)
    refuse_overwrite([photo], [out])
    image = read_image(photo)

    from prtt.drawing.explanation import Explanation, explanation_figure
    from prtt.inference.explanation import Explainer, counterpart
    from prtt.model.folder import SHIPPED, Model

    loaded = [Model.load(SHIPPED if name == "default" else Path(name)) for name in names]
    first, *others = explainers = [Explainer(model, image, device) for model in loaded]
    shared = [x for x in first.detector.vocabularies if all(x in other.detector.vocabularies for other in others)]
    if not shared:
        raise PrttError("the two models have no vocabulary in common, so their verbs cannot be compared")
    options = {"vocabulary": vocabulary or shared[0], "top_k": _EVERYTHING}
    found = first.interactions(**filters, **options)[:100]
    # Attention and part states belong to a pair, so a second verb of one pair would repeat them.
    best = [group[0] for group in group_by_pair(found).values()][:top_k]
    if not best:
        raise PrttError(f"{names[0]} finds no interaction to explain in {photo}")

    columns: list[tuple[str, list[Explanation | None]]] = []
    for name, explainer in zip(names, explainers, strict=True):
        own = found if explainer is first else explainer.interactions(**options)
        matched = best if explainer is first else [counterpart(each, own) for each in best]
        columns.append((name, [None if each is None else explainer.explain(each) for each in matched]))
        for wanted, each in zip(best, matched, strict=True):
            score = "not found" if each is None else f"{each.score:.2f}"
            print(printable(f"{name}: {wanted.phrase}: {score}"))
    with atomic_path(out) as temporary:
        explanation_figure(image, columns).savefig(temporary, dpi=110)
    print(printable(f"Wrote {out}"))
