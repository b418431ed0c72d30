"""From a model's name, a recipe and the user's settings to one checked configuration.

A later source overrides an earlier one: the model's defaults, the recipe, the user's settings.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dgl_gsl.errors import SettingError, describe_unknown, require_known
from dgl_gsl.pipeline.models import MODELS, Settings

RECIPES = {
    path.stem: path for path in sorted((Path(__file__).parents[1] / "recipes").glob("*.toml"))
}


class TunedOn(BaseModel):
    """The split that `tune` used: stored one number `split`, or else the one that `seed` draws.

    `seen` has 8 hexadecimal digits for each id of a drawn split's training and validation nodes.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    seed: int = Field(ge=0)
    split: int | None = Field(None, ge=0)
    masks: str
    seen: str | None = Field(None, pattern="^([0-9a-f]{8})*$")


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str
    description: str = ""
    settings: dict[str, Any] = Field(default_factory=dict)
    choose: dict[str, list[Any]] = Field(default_factory=dict)
    tuned_on: TunedOn | None = None


@dataclass(frozen=True)
class ModelConfig:
    """`variants` holds the settings for each combination of `choose`; validation picks one."""

    model: str
    recipe: str | None
    choose: dict[str, list[Any]]
    variants: tuple[Settings, ...]
    tuned_on: TunedOn | None = None

    @property
    def label(self) -> str:
        return self.recipe or self.model

    def as_record(self) -> dict[str, Any]:
        first = self.variants[0]
        unset = {name for name in first.recorded_only_if_set if getattr(first, name) is None}
        settings = first.model_dump(exclude={*self.choose, *unset, "checkpoint_every"})
        return {
            "model": self.model,
            "recipe": self.recipe,
            "settings": settings,
            "choose": self.choose,
        }


def configure(
    model: str | None, recipe: str | Path | None = None, settings: Mapping[str, Any] | None = None
) -> ModelConfig:
    """`model` may also name a recipe, and with neither it is auto."""
    if recipe is None and model is not None and model not in MODELS:
        if not str(model).endswith(".toml"):
            require_known("model", model, [*MODELS, *RECIPES])
        model, recipe = None, model
    base = Recipe(model=model or "auto") if recipe is None else read_recipe(recipe)
    require_known("model", model or base.model, MODELS)
    if model not in (None, base.model):
        raise SettingError(f"The recipe {recipe} is for {base.model}, but the model is {model}.")

    settings = dict(settings or {})
    choose = {name: values for name, values in base.choose.items() if name not in settings}
    if not all(choose.values()):
        raise SettingError(f"Recipe {recipe}: a list under [choose] is empty.")
    place = f"Recipe {recipe}: " if recipe else ""
    variants = []
    for values in product(*choose.values()):
        given = base.settings | dict(zip(choose, values, strict=True)) | settings
        places = {name: place for name in given if name not in settings}
        variants.append(_validate(MODELS[base.model], given, f"{base.model} setting", places))
    stem = None if recipe is None else Path(recipe).stem
    return ModelConfig(base.model, stem, choose, tuple(variants), base.tuned_on)


def configure_each(models: Sequence[str], settings: Mapping[str, Any]) -> list[ModelConfig]:
    """Give each of several models the settings that it has. Each must be some model's."""
    fields = [MODELS[configure(name).model].model_fields for name in models]
    for name in settings:
        require_known("setting", name, sorted({field for own in fields for field in own}))
    configs = [
        configure(model, None, {name: value for name, value in settings.items() if name in own})
        for model, own in zip(models, fields, strict=True)
    ]
    labels = [config.label for config in configs]
    if not labels or len(set(labels)) < len(labels):
        raise SettingError(f"Name each model once, not: {', '.join(labels) or 'none'}.")
    return configs


def label_of(config: Mapping[str, Any]) -> str:
    """The name of a run's model in tables and folders, from the `config` of its result."""
    return (config["recipe"] or config["model"]) + "+repair" * bool(config.get("repair"))


def parse_settings(assignments: Sequence[str]) -> dict[str, str | None]:
    """`key=value` texts as a mapping. The settings' own types convert the values later."""
    settings: dict[str, str | None] = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not (name and equals and value):
            raise SettingError(
                f"Write a setting as key=value, such as epochs=100, not {assignment!r}."
            )
        settings[name] = None if value.lower() == "null" else value
    return settings


def read_recipe(recipe: str | Path) -> Recipe:
    path = RECIPES.get(str(recipe), Path(recipe))
    if not path.suffix and not path.is_file():
        raise SettingError(describe_unknown("recipe", str(recipe), RECIPES))
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingError(f"Cannot read the recipe {path}: {error}") from error
    places = dict.fromkeys([*table, *Recipe.model_fields], f"Recipe {path}: ")
    return _validate(Recipe, table, "top-level key", places)


def _validate(
    schema: type[Any], given: dict[str, Any], kind: str, places: Mapping[str, str]
) -> Any:
    try:
        return schema(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if len(fault["loc"]) > 1 and name == "tuned_on":
            message = f"[tuned_on] has a wrong {fault['loc'][1]}. {fault['msg']}."
        elif fault["type"] == "extra_forbidden":
            message = describe_unknown(kind, name, schema.model_fields)
        elif fault["type"] == "missing":
            message = f"The {kind} {name} is missing."
        elif fault["type"] == "literal_error":
            message = describe_unknown(
                name, fault["input"], _choices(schema.model_fields[name].annotation)
            )
        else:
            message = f"The {kind} {name} is {fault['input']!r}. {fault['msg']}."
        raise SettingError(places.get(name, "") + message) from None


def _choices(annotation: Any) -> list[str]:
    """The names in a `Literal`, or in a union with one."""
    if isinstance(annotation, str):
        return [annotation]
    return [choice for part in get_args(annotation) for choice in _choices(part)]
