"""Whole runs: one, or a grid of corruptions, seeds and models."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from glob import escape
from itertools import product
from pathlib import Path
from typing import Any

from dgl_gsl._runtime import workers
from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.as_trained import load_for
from dgl_gsl.pipeline.config import ModelConfig, configure, configure_each, label_of
from dgl_gsl.pipeline.migrations import is_format_1
from dgl_gsl.pipeline.result import identity, result_record, short_hash, with_fingerprints
from dgl_gsl.pipeline.run_folder import RESULT, holds, is_unfinished
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.state import Pipeline, State
from dgl_gsl.pipeline.steps.corrupt import Corrupt
from dgl_gsl.pipeline.steps.evaluate import Evaluate
from dgl_gsl.pipeline.steps.load import Load
from dgl_gsl.pipeline.steps.repair import Repair
from dgl_gsl.pipeline.steps.save import Save
from dgl_gsl.pipeline.steps.train import KnownPriors, Train
from dgl_gsl.pipeline.trainable import warn_of
from dgl_gsl.pipeline.tuned_split import with_unseen_test_nodes
from dgl_gsl.repair import FittedPrior

FolderRule = Callable[[State], Path]


@memory_explained("The run")
def run(
    data: Any,
    model: str | None = None,
    *,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    corrupt: str | Sequence[str] = (),
    repair: bool = False,
    seed: int = 0,
    split: int | None = None,
    metric: str | None = None,
    task: str | None = None,
    root: str | Path | None = None,
    device: str = "cpu",
    out: str | Path | None = None,
    progress: bool = True,
) -> State:
    """Load, apply each of `corrupt` in turn, repair if asked, train, evaluate, and save to `out`.

    A run that was interrupted there resumes, and a finished one is read back.
    """
    load = Load(data, root, split=split, metric=metric, task=task)
    train = Train(configure(model, recipe, settings), device=device, progress=progress)
    chain = [Corrupt(spec) for spec in _listed(corrupt)]
    folder_for = None if out is None else lambda _: Path(out)
    (state,) = run_grid(load, [chain], [train], [seed], folder_for, repair=repair, out=out)
    if state.fit is None:
        state = Evaluate()(SavedRun(state.require("folder")).trained(state, train.device))
    return replace(state, fingerprints=None)


@memory_explained("The comparison")
def compare(
    data: Any,
    models: str | Sequence[str],
    *,
    settings: Mapping[str, Any] | None = None,
    corrupt: str | Sequence[str] = (),
    repair: bool = False,
    seeds: int | Iterable[int] = 5,
    split: int | None = None,
    metric: str | None = None,
    task: str | None = None,
    root: str | Path | None = None,
    device: str = "cpu",
    out: str | Path | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """Run each model at each amount of `corrupt`, such as `add:0,0.5,1`, and with each seed.

    Under one seed, all models get the same corrupted graph, and with `repair` the same prior.
    Returns each run's `result.json`.
    """
    load = Load(data, root, split=split, metric=metric, task=task)
    configs = configure_each(_listed(models), settings or {})
    trains = [Train(config, device=device, progress=progress) for config in configs]
    levels = {str(step): step for spec in _listed(corrupt) for step in Corrupt.sweep(spec)}
    chains = [[step] for step in levels.values()] or [[]]
    seeds = seeds if isinstance(seeds, Iterable) else range(seeds)
    folder_for = None if out is None else lambda state: Path(out, *_cell_path(state))
    states = run_grid(load, chains, trains, seeds, folder_for, repair=repair, out=out)
    return [result_record(state) for state in states]


def run_grid(
    load: Load,
    chains: Sequence[Sequence[Corrupt]],
    trains: Sequence[Train],
    seeds: Iterable[int],
    folder_for: FolderRule | None,
    on_start: Callable[[State], None] | None = None,
    *,
    repair: bool = False,
    out: str | Path | None = None,
) -> Iterator[State]:
    """Yields each finished run. Whatever could be refused is refused before the first trains.

    For a run that its folder holds already, the state has the data and the `result`, but no `fit`.
    `on_start` gets the first run's state, once nothing more can be refused.
    `out` is the folder that the user named, if any.
    """
    cells, trains = list(product(chains, dict.fromkeys(seeds))), list(trains)
    if not cells:
        raise SettingError("There must be at least one seed.")
    load = load_for(out, load)

    def plan(chain: Sequence[Corrupt], seed: int) -> list[tuple[State, Train, Save | None]]:
        state = loaded(load, seed, [train.config for train in trains])
        state = Repair().planned(state) if repair else state
        for train in trains:
            train.planned(state)  # refuses what is too large before the time is spent to corrupt it
        state, plans = with_fingerprints(Pipeline(*chain)(state)), []
        for index, train in enumerate(trains):
            planned = train.planned(state)
            save = None if folder_for is None else Save(folder_for(planned))
            planned = _with_stored_result(planned, save)
            plans.append((planned, train, save))
            if planned.result is not None and is_format_1(planned.result):
                trains[index] = train.as_format_1()  # one row of a table must be one model
        return plans

    first, as_asked = plan(*cells[0]), list(trains)
    for cell in cells[1:]:
        plan(*cell)  # only to check it: keeping every corrupted graph would fill the memory
    if trains != as_asked:
        first = plan(*cells[0])
    warn_of(first[0][0].unused)
    if on_start is not None:
        on_start(first[0][0])
    for index, cell in enumerate(cells):
        plans = plan(*cell) if index else first
        if index == len(cells) - 1:
            load.forget()
        priors: dict[bool, FittedPrior | None] = {}
        own_priors: KnownPriors = {}
        for state, train, save in plans:
            keeps = train.config.variants[0].inputs().keeps_labels
            before = [Repair.sharing(priors.get(keeps), keeps)] if repair else []
            steps = Pipeline(*before, train.sharing(own_priors), Evaluate())
            state = _carry_out(state, steps, save)
            priors[keeps] = state.prior or priors.get(keeps)
            yield state
            del state  # its model is freed before the next is built


def loaded(load: Load, seed: int, configs: Sequence[ModelConfig]) -> State:
    """Data that can be trained on, with test nodes that the tuning of `configs` never saw."""
    state = Pipeline(load)(State(seed))
    return with_unseen_test_nodes(state, configs, split_is_named=load.split is not None)


def _carry_out(state: State, steps: Pipeline, save: Save | None) -> State:
    if save is None:
        return steps(state)
    if not workers.from_first(lambda: is_unfinished(save.folder)):
        return _with_stored_result(state, save) if state.result is None else state
    with save.claiming(state) as checkpoints:
        if workers.from_first((save.folder / RESULT).exists):  # only its checkpoints were left
            return _with_stored_result(state, save)
        return Pipeline(steps, save)(replace(state, checkpoints=checkpoints))


def _with_stored_result(state: State, save: Save | None) -> State:
    if save is None or (result := save.finished(state)) is None:
        return state
    return replace(state, folder=save.folder, result=result)


def default_folder(state: State) -> Path:
    """A folder under `runs` that only the same run maps to. Format 1 had other hashes."""
    start, named = f"{Path(state.config['data']).stem}-{label_of(state.config)}", identity(state)
    own, alike = Path("runs", f"{start}-{short_hash(named)}"), f"{escape(start)}-{'[0-9a-f]' * 8}"
    return next((x for x in (own, *sorted(own.parent.glob(alike))) if holds(x, named)), own)


def _cell_path(state: State) -> tuple[str, ...]:
    level = "+".join(state.config["corrupt"]).replace(":", "-") or "clean"
    return label_of(state.config), level, f"seed-{state.seed}"


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
