"""What the folders of all OGB datasets share: their place, their download, splits and note."""

import os
from collections.abc import Callable
from pathlib import Path
from textwrap import shorten

import numpy as np

from dgl_gsl.data.download import download_folder, require_files
from dgl_gsl.data.numeric_csv import read_matrix
from dgl_gsl.data.splits import PARTS, mask_of

SPLIT_NAMES = dict(zip(PARTS, ("train", "valid", "test"), strict=True))
_NOTE_LENGTH = 200
_ENDINGS = ("", "_dgl", "_pyg")  # OGB's loaders for those libraries keep the same raw files


def split_files(split: str) -> dict[str, str]:
    return {part: f"split/{split}/{stem}.csv.gz" for part, stem in SPLIT_NAMES.items()}


def find_files(
    root: Path,
    name: str,
    archive: str,
    files: dict[str, str],
    before_download: Callable[[], None] = lambda: None,
) -> tuple[Path, dict[str, Path]]:
    """The dataset's folder, downloaded if it is absent, and the path of each of `files`."""
    folder_name = name.replace("-", "_")
    own_names = [folder_name + ending for ending in _ENDINGS]
    given_directly = root.name in own_names and (root / "raw").is_dir()
    folders = [root] if given_directly else [root / own for own in own_names]
    whole = (x for x in folders if all((x / file).is_file() for file in files.values()))
    folder = next(whole, folders[0])
    if not folder.exists():
        before_download()
        base = os.environ.get("DGL_GSL_OGB_URL") or "https://snap.stanford.edu/ogb/data"
        download_folder(f"{base.rstrip('/')}/{archive}.zip", folder, list(files.values()))
    return folder, dict(zip(files, require_files(folder, list(files.values())), strict=True))


def read_masks(paths: dict[str, Path], count: int) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """A mask for each part of the split, and the places that error messages name."""
    places = {role: str(path) for role, path in paths.items()}
    masks = {
        part: mask_of(read_matrix(paths[part], columns=1), count, places[part]) for part in PARTS
    }
    return masks, places | {"splits": str(paths["train"].parent)}


def read_note(folder: Path) -> str | None:
    path = folder / "RELEASE_v1.txt"
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return shorten(text, _NOTE_LENGTH, placeholder=" ...") or None
