"""What an unfinished run keeps on disk: named sets of tensors, each replaced atomically."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from dgl_gsl._runtime import workers
from dgl_gsl._runtime.files import replacing
from dgl_gsl.errors import RunFolderError

Tensors = dict[str, Tensor]

_SECONDS_APART = 30


@dataclass(frozen=True)
class Checkpoints:
    """With no `folder`, nothing is kept. `every` is in epochs; by default, half a minute decides.

    Only the first worker touches the folder, and all get what it reads.
    """

    folder: Path | None = None
    every: int | None = None
    prefix: str = ""

    def within(self, name: object) -> "Checkpoints":
        return replace(self, prefix=f"{self.prefix}{name}-")

    def is_due(self, epoch: int, last_written_at: float) -> bool:
        if self.every is None:
            return time.monotonic() - last_written_at >= _SECONDS_APART
        return epoch % self.every == 0

    def keep(self, name: str, compute: Callable[[], Tensors]) -> Tensors:
        """What `compute` gives, or gave before the run was interrupted."""

        def read_or_compute() -> Tensors:
            tensors = self._read(name)
            if tensors is None:
                self.write(name, tensors := compute())
            return tensors

        return workers.from_first(read_or_compute)

    def read(self, name: str) -> Tensors | None:
        return workers.from_first(lambda: self._read(name))

    def write(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        path = self._path(name)
        if path is None or workers.rank() > 0:
            return
        try:
            with replacing(path) as draft:
                save_file({key: x.detach().cpu().contiguous() for key, x in tensors.items()}, draft)
        except (OSError, SafetensorError) as error:
            raise RunFolderError(
                f"Cannot write the checkpoint {path} ({error}). Earlier ones are whole: make "
                "room, and run the same command again."
            ) from error

    def _read(self, name: str) -> Tensors | None:
        path = self._path(name)
        if path is None or not path.exists():
            return None
        try:
            return load_file(path)
        except (OSError, SafetensorError) as error:
            raise RunFolderError(
                f"Cannot read the checkpoint {path} ({error}). Delete it to redo that part."
            ) from error

    def _path(self, name: str) -> Path | None:
        return None if self.folder is None else self.folder / f"{self.prefix}{name}.safetensors"
