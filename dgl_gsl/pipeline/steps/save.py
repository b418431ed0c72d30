"""The step that writes the run folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors.torch import save_file

from dgl_gsl._runtime import workers
from dgl_gsl.pipeline import known_labels, run_folder
from dgl_gsl.pipeline.data_sample import sample_to_keep
from dgl_gsl.pipeline.result import identity, result_record, with_fingerprints
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.table_writers import table_writers


class Save:
    """Writes the run to `folder`. It replaces the same run, and refuses to replace another."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()

    def finished(self, state: State) -> dict[str, Any] | None:
        """The result of this run, if the folder has it. Raises if saving it would be refused."""
        return workers.from_first(lambda: run_folder.finished_result(self.folder, identity(state)))

    @contextmanager
    def claiming(self, state: State) -> Iterator[Path]:
        """Hold the folder for the planned run in `state`. Yields the place for its checkpoints."""
        with ExitStack() as stack:
            yield workers.from_first(
                lambda: stack.enter_context(run_folder.claimed(self.folder, identity(state)))
            )

    def __call__(self, state: State) -> State:
        if state.checkpoints != self.folder / run_folder.CHECKPOINT:
            state = with_fingerprints(state)
            with self.claiming(state) as checkpoints:
                return replace(self(replace(state, checkpoints=checkpoints)), fingerprints=None)
        result = workers.from_first(lambda: self._write(state))
        return replace(state, folder=self.folder, result=result, checkpoints=None)

    def _write(self, state: State) -> dict[str, Any]:
        tensors = state.require("model").state_dict()
        weights = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        writers = table_writers(state) | {run_folder.WEIGHTS: partial(save_file, weights)}
        if state.scaling is not None:
            writers[run_folder.SCALING] = partial(save_file, state.scaling.as_tensors())
        if state.evidence is not None:
            writers[run_folder.EVIDENCE] = partial(save_file, state.evidence.tensors)
        if (prior := state.prior or state.own_repair) is not None:
            writers[run_folder.PRIOR] = partial(save_file, prior.as_tensors())
        if state.members:
            members = {name: x.contiguous() for name, x in state.members.items()}
            writers[run_folder.MEMBERS] = partial(save_file, members)
        if (kept := known_labels.labels_to_keep(state)) is not None:
            writers[run_folder.KNOWN_LABELS] = partial(save_file, kept)
        if (sample := sample_to_keep(state)) is not None:
            writers[run_folder.SAMPLE] = partial(safetensors.numpy.save_file, sample._asdict())
        if "split_seed" in state.config or state.require("dataset").only_positives:
            masks = {part: x.cpu().clone() for part, x in vars(state.require("split")).items()}
            writers[run_folder.SPLIT] = partial(save_file, masks)
        run_folder.write(self.folder, writers, lambda: result_record(replace(state, result=None)))
        return run_folder.read_result(self.folder)
