"""Whole runs: one, or a grid of corruptions, seeds and models."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.config import configure, configure_each
from dgl_gsl.pipeline.result import result_record, short_hash
from dgl_gsl.pipeline.state import Pipeline, State
from dgl_gsl.pipeline.steps.corrupt import Corrupt
from dgl_gsl.pipeline.steps.evaluate import Evaluate
from dgl_gsl.pipeline.steps.load import Load
from dgl_gsl.pipeline.steps.save import Save
from dgl_gsl.pipeline.steps.train import Train

FolderRule = Callable[[State], Path]


def run(
    data: Any,
    model: str | None = None,
    *,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    corrupt: str | Sequence[str] = (),
    seed: int = 0,
    split: int | None = None,
    metric: str | None = None,
    root: str | Path | None = None,
    device: str = "cpu",
    out: str | Path | None = None,
    progress: bool = True,
) -> State:
    """Load, apply each of `corrupt` in turn, train, evaluate, and save if there is an `out`."""
    load = Load(data, root, split=split, metric=metric)
    train = Train(configure(model, recipe, settings), device=device, progress=progress)
    chain = [Corrupt(spec) for spec in _listed(corrupt)]
    (state,) = run_grid(
        load, [chain], [train], [seed], None if out is None else lambda _: Path(out)
    )
    return state


def compare(
    data: Any,
    models: str | Sequence[str],
    *,
    settings: Mapping[str, Any] | None = None,
    corrupt: str | Sequence[str] = (),
    seeds: int | Iterable[int] = 5,
    split: int | None = None,
    metric: str | None = None,
    root: str | Path | None = None,
    device: str = "cpu",
    out: str | Path | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """Run each model at each amount of `corrupt`, such as `add:0,0.5,1`, and with each seed.

    Under one seed, all models get the same corrupted graph. Returns each run's `result.json`.
    """
    load = Load(data, root, split=split, metric=metric)
    configs = configure_each(_listed(models), settings or {})
    trains = [Train(config, device=device, progress=progress) for config in configs]
    levels = {str(step): step for spec in _listed(corrupt) for step in Corrupt.sweep(spec)}
    chains = [[step] for step in levels.values()] or [[]]
    seeds = seeds if isinstance(seeds, Iterable) else range(seeds)
    folder_for = None if out is None else lambda state: Path(out, *_cell_path(state))
    return [result_record(state) for state in run_grid(load, chains, trains, seeds, folder_for)]


def run_grid(
    load: Load,
    chains: Sequence[Sequence[Corrupt]],
    trains: Sequence[Train],
    seeds: Iterable[int],
    folder_for: FolderRule | None,
) -> Iterator[State]:
    """Yields each finished run. Whatever could be refused is refused before the first trains."""
    cells = list(product(chains, dict.fromkeys(seeds)))
    if not cells:
        raise SettingError("There must be at least one seed.")

    def plan(chain: Sequence[Corrupt], seed: int) -> tuple[State, list[Pipeline]]:
        state = Pipeline(load, *chain)(State(seed))
        pipelines = []
        for train in trains:
            planned = train.planned(state)
            saves = [] if folder_for is None else [Save(folder_for(planned))]
            for save in saves:
                save.check(planned)
            pipelines.append(Pipeline(train, Evaluate(), *saves))
        return state, pipelines

    first = plan(*cells[0])
    for cell in cells[1:]:
        plan(*cell)  # only to check it: keeping every corrupted graph would fill the memory
    for index, cell in enumerate(cells):
        state, pipelines = plan(*cell) if index else first
        for pipeline in pipelines:
            yield pipeline(state)


def default_folder(state: State) -> Path:
    """A folder under `runs` that only the same run maps to."""
    config = state.config
    return Path("runs", f"{Path(config['data']).stem}-{_label(state)}-{short_hash(state)}")


def _cell_path(state: State) -> tuple[str, ...]:
    level = "+".join(state.config["corrupt"]).replace(":", "-") or "clean"
    return _label(state), level, f"seed-{state.seed}"


def _label(state: State) -> str:
    return state.config["recipe"] or state.config["model"]


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
