"""Sentence embeddings of text, from a pretrained model of sentence-transformers."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.errors import SettingError

# Earlier releases run the code in a model's folder, whatever `trust_remote_code` says.
_LOWEST_RELEASE = 6
_INSTALL = 'In the clone, run: pip install ".[text]"'


def embed_sentences(
    texts: Iterable[Any], model: str | os.PathLike[str], device: str | torch.device = "cpu"
) -> Tensor:
    """float32 [N, D] on the CPU: a row of unit length for each text, and zeros for an empty one.

    `texts` is an Arrow array or any sequence of text, and `model` a name on the Hugging Face hub
    or a folder. No code that comes with a model is run. Each distinct text is embedded once.
    """
    cells = texts.to_pylist() if hasattr(texts, "to_pylist") else texts
    places = {"": 0}
    rows = [places.setdefault((cell or "").strip(), len(places)) for cell in cells]
    # The empty text goes along, so that the width is known even if there is no other.
    vectors = _load(os.fspath(model), device).encode(
        list(places), normalize_embeddings=True, show_progress_bar=False
    )
    vectors[0] = 0
    return torch.from_numpy(vectors.astype(np.float32, copy=False)[rows])


def _load(model: str, device: str | torch.device) -> Any:
    folder = Path(model).expanduser()
    is_path = folder.exists() or folder.is_absolute() or model.startswith(".")
    if not model or (is_path and not folder.is_dir()):
        raise SettingError(
            f"The text model {model!r} is no folder. Give the folder of a sentence-transformers "
            "model, or its name on the hub, such as sentence-transformers/all-MiniLM-L6-v2."
        )
    library = _import_library()
    try:
        # Building a model draws initial weights, which must not move the run's random numbers.
        with torch.random.fork_rng(devices=[]):
            loaded = library.SentenceTransformer(
                str(folder) if is_path else model, device="cpu", trust_remote_code=False
            )
    except MemoryError:
        raise
    except Exception as error:  # the hub, the network and each file format have their own types
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        cure = (
            "Give a folder that SentenceTransformer.save wrote."
            if is_path
            else "Check its name and the connection to the hub, or give the model's folder."
        )
        if "trust_remote_code" in str(error):
            cause, cure = "it needs code of its own, which is never run", "Choose another model."
        raise SettingError(f"The text model {model!r} cannot be loaded: {cause}. {cure}") from error
    return loaded.to(device)


def _import_library() -> Any:
    try:
        import sentence_transformers as library
    except ImportError as error:
        raise SettingError(
            f"A text model needs sentence-transformers ({error}). {_INSTALL}"
        ) from None
    if int(library.__version__.partition(".")[0]) < _LOWEST_RELEASE:
        raise SettingError(
            f"A text model needs sentence-transformers {_LOWEST_RELEASE} or later, and "
            f"{library.__version__} is installed. {_INSTALL}"
        )
    return library
