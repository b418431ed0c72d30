"""Writes docs/reference.md from the parser, the settings, the registries and the docstrings.

python -m pipelines.reference
"""

import argparse
import ast
import inspect
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

from dgl_gsl import cli
from dgl_gsl.pipeline.config import RECIPES, read_recipe
from dgl_gsl.pipeline.models import MODELS, ModelSettings, Settings
from dgl_gsl.transforms import CORRUPTIONS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
MODULES = ["dgl_gsl", *(f"dgl_gsl.{x}" for x in ("nn", "transforms", "data", "pipeline", "report"))]

# These have no docstring of their own to read.
_VALUES = {
    "CORRUPTIONS": "The named corruptions, to which you can [add one](extending.md#a-corruption).",
    "DATASETS": "The named datasets, to which you can [add one](extending.md#a-dataset).",
    "MODELS": "The models' settings by name, to which you can [add one](extending.md#a-model).",
    "Step": "The type of a step: any callable from `State` to `State`.",
}

_TEMPLATE = """\
# Reference

`python -m pipelines.reference` generates this page from the code.

## Command line

`python -m dgl_gsl` is the same program as `dgl-gsl`. Progress goes to stderr, and results to
stdout. Bad input exits with status 2 and one message.

{commands}

## Settings

Give settings as `--set KEY=VALUE`. What shows no default is optional, and what a run fills in
stands under `chosen` in `result.json`. Its rules are in the docstrings of
[`pipeline/models`](../dgl_gsl/pipeline/models).

{settings}

## Recipes

A recipe is a named set of settings. Its name, or a TOML file like this, works wherever a model's
name does. `--set` overrides both tables.

```toml
model = "vgcn"

[settings]
hidden = 128

[choose]  # validation picks among all combinations
lr = [0.01, 0.003]
```

{recipes}

## Corruptions

`--corrupt NAME:AMOUNT` changes exactly round(amount × linked pairs) unordered pairs. `dice` reads
the test labels, so say so when you report a score on it.

{corruptions}

## Python

`help()` on a name gives the rest of its docstring.

{names}
"""


def page() -> str:
    return _TEMPLATE.format(
        commands="\n\n".join(_commands()),
        settings="\n\n".join(_settings()),
        recipes="\n".join(f"- `{name}`: {read_recipe(name).description}." for name in RECIPES),
        corruptions="\n".join(_corruptions()),
        names="\n\n".join(_names()),
    )


def summary(thing: Any) -> str:
    """The first sentence of its own docstring: not a base class's, nor one that Python made up."""
    text = thing.__doc__ or ""
    if text.startswith(f"{thing.__name__}("):
        return ""
    paragraph = " ".join(inspect.cleandoc(text).partition("\n\n")[0].split())
    return re.split(r"(?<=\.)(?<!et al\.) (?=[A-Z`])", paragraph)[0]


def public_names(module: str) -> dict[str, str]:
    """Each with its description."""
    names = sorted(import_module(module).__all__, key=str.lower)
    return {x: _VALUES.get(x) or summary(getattr(import_module(module), x)) for x in names}


def descriptions(settings: type[Settings]) -> dict[str, str]:
    """The sentences under the fields that this class itself declares.

    Python keeps no such docstrings, and our oldest pydantic does not read them.
    """
    [definition] = ast.parse(inspect.getsource(settings)).body
    return {
        ast.unparse(field.target): ast.literal_eval(after.value)
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _commands() -> Iterator[str]:
    _, chooser = cli.parsers_of_commands()
    users = defaultdict[str, list[str]](list)
    for name, command in chooser.choices.items():
        for action in command._actions:
            if action.dest != "help":
                users[_argument(action)].append(name)
    for choice in chooser._choices_actions:
        name, command = choice.dest, chooser.choices[choice.dest]
        needed = [x for x in command._actions if x.required or not x.option_strings]
        needed.sort(key=lambda action: bool(action.option_strings))
        usage = " ".join(f"[{_usage(x)}]" if x.nargs == "?" else _usage(x) for x in needed)
        yield f"### {name}"
        yield f"`{f'dgl-gsl {name} {usage}'.strip()}`: {choice.help}."
        if own := [line for line, names in users.items() if names == [name]]:
            yield "\n".join(own)
    yield "### Shared options"
    shared = defaultdict[str, list[str]](list)
    for line, names in users.items():
        if len(names) > 1:
            shared[_and(names)].append(line)
    for names, lines in shared.items():
        yield f"For {names}:"
        yield "\n".join(lines)


def _and(names: list[str]) -> str:
    return " and ".join(", ".join(f"`{name}`" for name in names).rsplit(", ", 1))


def _usage(action: argparse.Action) -> str:
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    return " ".join([*action.option_strings[-1:], *([] if action.nargs == 0 else [str(value)])])


def _argument(action: argparse.Action) -> str:
    return f"- `{_usage(action)}`: {(action.help or '').replace('%%', '%')}"


def _settings() -> Iterator[str]:
    yield from ("### Every model", _fields(Settings), "### Every network", _fields(ModelSettings))
    for name, settings in MODELS.items():
        yield f"### `{name}`"
        base = ModelSettings if issubclass(settings, ModelSettings) else Settings
        opened = [
            x
            for x, field in base.model_fields.items()
            if field.default is not None and settings.model_fields[x].default is None
        ]
        yield summary(settings) + f" The run chooses {_and(opened)}." * bool(opened)
        if fields := _fields(settings):
            yield fields


def _fields(settings: type[Settings]) -> str:
    lines = []
    for name, text in descriptions(settings).items():
        field = settings.model_fields[name]
        default = "" if field.default is None else f"={field.default}".lower()
        others = [f"`{x}`" for x in _choices(field.annotation) if x != field.default]
        listed = f" ({'or ' * bool(default)}{', '.join(others)})"
        is_told = all(x in text for x in others)
        lines.append(f"- `{name}{default}`{'' if is_told else listed}: {text}")
    return "\n".join(lines)


def _choices(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _corruptions() -> Iterator[str]:
    for name, kind in CORRUPTIONS.items():
        amounts = "0 or more" if math.isinf(kind.max_amount) else f"0 to {kind.max_amount:g}"
        yield f"- `{name}` ({amounts}): {summary(kind)}"


def _names() -> Iterator[str]:
    by_class = {kind.__name__: name for name, kind in CORRUPTIONS.items()}
    for module in MODULES:
        yield f"### {module}"
        yield "\n".join(
            f"- `{name}`: " + (f"The corruption `{by_class[name]}`." if name in by_class else text)
            for name, text in public_names(module).items()
        )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
