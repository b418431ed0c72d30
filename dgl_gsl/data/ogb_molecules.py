"""OGB's ogbg-mol* datasets, read from their raw files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from dgl_gsl.data.arrays import as_integers, refuse
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.labels import encode_tasks
from dgl_gsl.data.molecules import Molecules
from dgl_gsl.data.numeric_csv import read_matrix
from dgl_gsl.data.ogb_folders import find_files, read_masks, read_note, split_files
from dgl_gsl.data.splits import as_splits
from dgl_gsl.tasks import Categorical

_ATOM_SIZES = (119, 5, 12, 12, 10, 6, 6, 2, 2)
_BOND_SIZES = (5, 6, 2)
_TABLES = ("edge", "node-feat", "edge-feat", "graph-label", "num-node-list", "num-edge-list")


@dataclass(frozen=True)
class MoleculeLoader:
    stem: str
    metric: str
    tasks: int = 1
    archive: str | None = None

    @property
    def name(self) -> str:
        return f"ogbg-mol{self.stem}"

    def __call__(self, root: Path) -> Dataset:
        files = {table: f"raw/{table}.csv.gz" for table in _TABLES} | split_files("scaffold")
        archive = f"graphproppred/csv_mol_download/{self.archive or self.stem}"
        folder, paths = find_files(root, self.name, archive, files)
        molecules = _read_molecules(paths)
        count, place = len(molecules.atom_counts), str(paths["graph-label"])
        table = read_matrix(
            paths["graph-label"], rows=count, columns=self.tasks, dtype=np.float32, blank_rows=True
        )
        if self.metric in Categorical.metrics:
            table = encode_tasks(table, place)
        refuse(np.isinf(table), table, place, "is not finite. Leave an unknown target empty.")
        labels = torch.from_numpy(table.copy())
        masks, places = read_masks(paths, count)
        graph, atoms, _ = molecules.take(torch.arange(count))
        return Dataset(
            self.name,
            graph,
            atoms,
            labels,
            tuple(f"task_{index}" for index in range(self.tasks)),
            as_splits(masks, labels, places),
            self.metric,
            ogb_name=self.name,
            note=read_note(folder),
            molecules=molecules,
        )


MOLECULE_LOADERS = (
    *(MoleculeLoader(stem, "rocauc") for stem in ("hiv", "bace", "bbbp")),
    MoleculeLoader("clintox", "rocauc", 2),
    MoleculeLoader("tox21", "rocauc", 12),
    MoleculeLoader("sider", "rocauc", 27),
    MoleculeLoader("toxcast", "rocauc", 617),
    MoleculeLoader("chembl", "rocauc", 1310),
    MoleculeLoader("muv", "ap", 17),
    MoleculeLoader("pcba", "ap", 128),
    *(MoleculeLoader(stem, "rmse") for stem in ("esol", "freesolv")),
    MoleculeLoader("lipo", "rmse", archive="lipophilicity"),
)


def _read_molecules(paths: dict[str, Path]) -> Molecules:
    def read(table: str, rows: int | None, columns: int, limits: object) -> np.ndarray:
        place = str(paths[table])
        values = as_integers(read_matrix(paths[table], rows=rows, columns=columns), place)
        is_outside = (values < 0) | (values >= np.asarray(limits))
        refuse(is_outside, values, place, "is out of range. Fetch the file again.")
        return values

    atom_counts = read("num-node-list", None, 1, np.inf)[:, 0]
    bond_counts = read("num-edge-list", len(atom_counts), 1, np.inf)[:, 0]
    atoms = read("node-feat", int(atom_counts.sum()), len(_ATOM_SIZES), _ATOM_SIZES)
    bonds = read("edge-feat", int(bond_counts.sum()), len(_BOND_SIZES), _BOND_SIZES)
    ends = read("edge", len(bonds), 2, atom_counts.repeat(bond_counts)[:, None])
    a, e, b, per_atom, per_bond = map(
        torch.from_numpy, (atoms, ends, bonds, atom_counts, bond_counts)
    )
    return Molecules(a, e, b, per_atom, per_bond, _ATOM_SIZES, _BOND_SIZES)
