"""A search for settings on validation nodes, which ends in a recipe. No test label is read."""

import json
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout

from dgl_gsl.errors import DivergenceError, RunFolderError, SettingError, require_setting
from dgl_gsl.pipeline.config import TunedOn, configure
from dgl_gsl.pipeline.migrations import without_details
from dgl_gsl.pipeline.models import MODELS
from dgl_gsl.pipeline.result import identity, short_hash
from dgl_gsl.pipeline.runs import loaded
from dgl_gsl.pipeline.state import Pipeline, State
from dgl_gsl.pipeline.steps.corrupt import Corrupt
from dgl_gsl.pipeline.steps.load import Load
from dgl_gsl.pipeline.steps.repair import Repair
from dgl_gsl.pipeline.steps.train import KnownPriors, Train
from dgl_gsl.pipeline.trainable import warn_of
from dgl_gsl.pipeline.tuned_split import on_split, tuned_on


def tune(
    data: Any,
    model: str,
    out: str | Path,
    *,
    trials: int = 30,
    settings: Mapping[str, Any] | None = None,
    corrupt: Sequence[str] = (),
    repair: bool = False,
    seeds: Sequence[int] = (0,),
    split: int | None = None,
    metric: str | None = None,
    task: str | None = None,
    root: str | Path | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """Write the best of `trials` settings to the recipe `out`, and return them.

    The first trial is the model as it is, and `settings` stay fixed. The trials are kept beside
    `out`, so the same call goes on where it stopped, and one with more `trials` adds to them.
    All `seeds` share the first one's split, so that its test nodes stay unseen.
    """
    optuna, out = _import_optuna(), Path(out).expanduser()
    require_setting(trials >= 1, "trials", trials, "1 or more")
    require_setting(out.suffix == ".toml", "out", str(out), "a file name that ends in .toml")
    config = configure(model, None, settings)
    if config.choose:
        raise SettingError(
            f"{model} chooses {', '.join(config.choose)} itself. Fix that with --set."
        )
    base = config.variants[0]
    if not base.search_space:
        raise SettingError(
            f"{config.model} makes its own choices on validation, and has nothing to tune. "
            f"Tune one of {', '.join(name for name, x in MODELS.items() if x.search_space)}."
        )
    fixed = base.model_dump(exclude_unset=True)
    space = {name: span for name, span in base.search_space.items() if name not in (settings or {})}
    require_setting(len(seeds) >= 1, "seeds", seeds, "one or more")
    load = Load(data, root, split=split, metric=metric, task=task)
    states = [loaded(load, seed, [config]) for seed in seeds]
    tuned = tuned_on(states[0])
    states = [Pipeline(*map(Corrupt, corrupt))(on_split(state, tuned)) for state in states]
    if not all(state.require("split").val.any() for state in states):
        raise SettingError("Tuning needs validation nodes, and this split has none.")
    states = [Repair().planned(state) for state in states] if repair else states
    states = list(map(Train(config, device=device).planned, states))
    search = list(map(identity, states))
    warn_of(states[0].unused)

    @cache
    def prepared() -> list[State]:
        """All trials share one prior for each seed, and a finished search fits none."""
        keeps = base.inputs().keeps_labels
        return [Repair(keep_labels=keeps)(state) for state in states] if repair else states

    priors: KnownPriors = {}  # no setting that is searched changes a prior

    def score(trial: Any) -> float:
        drawn = (
            {name: _draw(trial, name, span) for name, span in space.items()}
            if trial.user_attrs.get("draws", True)
            else {}
        )
        train = Train(configure(config.model, None, fixed | drawn), device=device, progress=False)
        train = train.sharing(priors)
        try:
            value = fmean(train(state).require("fit").best.score.metric for state in prepared())
        except DivergenceError:
            raise optuna.TrialPruned from None
        print(
            f"Trial {trial.number}: validation {abs(value):#.4g} {drawn or 'as given'}",
            file=sys.stderr,
        )
        return value

    journal = out.with_suffix(".trials")
    if out.exists() and not journal.exists():
        raise RunFolderError(f"{out} exists, and tuning would replace it. Choose another name.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{journal}.busy", timeout=0):
            study = _open_study(optuna, journal, search)
            if out.exists() and out.read_text(encoding="utf-8") != study.user_attrs.get("recipe"):
                raise RunFolderError(f"{out} was edited, and tuning would replace it. Move it.")
            while (
                len(done := [t for t in study.trials if t.state.name in ("COMPLETE", "PRUNED")])
                < trials
            ):
                if not done:
                    study.enqueue_trial({}, user_attrs={"draws": False})
                study.sampler = optuna.samplers.TPESampler(seed=seeds[0] + len(done))
                study.optimize(score, n_trials=1)
            if all(trial.value is None for trial in done):
                raise SettingError("Every trial diverged. Fix a lower lr with --set.")
            best = fixed | study.best_params
            about = f"Best of {len(done)} trials on {load.dataset.name}"
            about += f": validation {abs(study.best_value):#.4g}"
            recipe = _as_recipe(config.model, about, best, tuned)
            out.write_text(recipe, encoding="utf-8")
            study.set_user_attr("recipe", recipe)
    except Timeout:
        raise RunFolderError(f"Another search is writing to {journal}. Wait for it.") from None
    except RunFolderError:
        raise
    except OSError as error:
        raise RunFolderError(f"Cannot write {out} and its trials: {error}") from error
    return best


def _as_recipe(model: str, description: str, settings: Mapping[str, Any], tuned: TunedOn) -> str:
    def lines(table: Mapping[str, Any]) -> list[str]:
        given = {name: value for name, value in table.items() if value is not None}
        return [f"{name} = {json.dumps(x, ensure_ascii=False)}" for name, x in given.items()]

    head = lines({"model": model, "description": description})
    why = "# On the same data, runs keep to this split, since tuning never saw its test nodes."
    split = ["", why, "[tuned_on]", *lines(tuned.model_dump())]
    return "\n".join([*head, *split, "", "[settings]", *lines(settings), ""])


def _import_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise SettingError(
            'Tuning needs optuna. In the clone, run: pip install ".[tune]"'
        ) from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


def _open_study(optuna: Any, journal: Path, runs: Sequence[Mapping[str, Any]]) -> Any:
    search, earlier = list(map(short_hash, runs)), [short_hash(without_details(x)) for x in runs]
    study = optuna.create_study(
        storage=f"sqlite:///{journal}",
        study_name="search",
        direction="maximize",
        load_if_exists=True,
    )
    if study.user_attrs.get("search", search) not in (search, earlier):
        raise RunFolderError(
            f"{journal} holds a search with other data, settings or seeds. Choose another name."
        )
    study.set_user_attr("search", search)
    return study


def _draw(trial: Any, name: str, span: tuple[float, float] | list[Any]) -> Any:
    """A list holds choices. A range that starts above 0 is searched on a log scale."""
    if isinstance(span, list):
        return trial.suggest_categorical(name, span)
    return trial.suggest_float(name, *span, log=span[0] > 0)
