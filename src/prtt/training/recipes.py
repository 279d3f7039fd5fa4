"""Recipes by name or from a file, with overrides."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from prtt.core.errors import PrttError
from prtt.model.paper import paper_config
from prtt.model.settings import Settings, first_problem
from prtt.training.finetune.recipe import FinetuneRecipe
from prtt.training.paper.pose import PoseRecipe
from prtt.training.paper.recipe import PaperRecipe
from prtt.training.pretrain.recipe import DefaultRecipe

Recipe = DefaultRecipe | FinetuneRecipe | PaperRecipe | PoseRecipe
S = TypeVar("S", bound=Settings)
RECIPES: dict[str, Recipe] = {
    "default": DefaultRecipe(),
    "finetune": FinetuneRecipe(),
    "paper-vcoco-r50": PaperRecipe(model=paper_config("vcoco", 50)),
    "paper-vcoco-r101": PaperRecipe(model=paper_config("vcoco", 101)),
    "paper-hico-r50": PaperRecipe(model=paper_config("hico", 50)),
    "paper-hico-r101": PaperRecipe(model=paper_config("hico", 101)),
    "detr-pose": PoseRecipe(),
}


def load_recipe(name_or_file: str, overrides: Sequence[str] = ()) -> Recipe:
    return load_settings(RECIPES, name_or_file, overrides)


def load_settings(recipes: Mapping[str, S], name_or_file: str, overrides: Sequence[str]) -> S:
    """A file is TOML: `recipe` names a built-in one, and every other key changes it. Overrides are `a.b=value`."""
    changes = {"recipe": name_or_file} if name_or_file in recipes else _read(Path(name_or_file), recipes)
    name = changes.pop("recipe", None)
    if not isinstance(name, str) or name not in recipes:
        raise PrttError(f'{name_or_file}: needs a line recipe = "NAME", naming one of {", ".join(recipes)}')
    settings = _merged(recipes[name].model_dump(), changes)
    for override in overrides:
        settings = _merged(settings, _parsed(override))
    try:
        return type(recipes[name]).model_validate(settings)
    except ValidationError as error:
        raise PrttError(f"recipe {name_or_file}: {first_problem(error)}") from error


def _read(path: Path, recipes: Mapping[str, Settings]) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise PrttError(
            f"{path} is neither a recipe file ({error.strerror}) nor one of {', '.join(recipes)}"
        ) from error
    except UnicodeDecodeError as error:
        raise PrttError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise PrttError(f"{path} is not valid TOML: {error}") from error


def _parsed(override: str) -> dict[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not (key and equals):
        raise PrttError(f"--set takes key=value, as in schedule.epochs=20, not {override!r}")
    try:
        value: Any = (
            json.loads(text) if text[:1] in "[{" or text == "null" else text
        )  # pydantic reads numbers and flags
    except ValueError as error:
        raise PrttError(f'--set {key}: the value is empty, or not a JSON list such as ["a", "b"]') from error
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
