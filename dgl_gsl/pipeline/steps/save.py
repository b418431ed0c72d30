"""The step that writes the run folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from safetensors.torch import save

from dgl_gsl.pipeline import run_folder
from dgl_gsl.pipeline.result import identity, result_record
from dgl_gsl.pipeline.run_tables import run_tables, write_csv
from dgl_gsl.pipeline.state import State


class Save:
    """Writes the run to `folder`. It replaces the same run, and refuses to replace another."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()

    def check(self, state: State) -> None:
        """Raise now if saving this run would be refused later."""
        run_folder.check_writable(self.folder, identity(state))

    def __call__(self, state: State) -> State:
        tensors = state.require("model").state_dict()
        weights = save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
        writers: dict[str, run_folder.Writer] = {
            name: partial(write_csv, table) for name, table in run_tables(state).items()
        }
        writers["weights.safetensors"] = lambda path: path.write_bytes(weights)
        run_folder.write(self.folder, writers, result_record(state))
        return replace(state, folder=self.folder)
