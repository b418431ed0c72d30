"""Which format a file of a whole graph has, by its name or its first bytes."""

from pathlib import Path
from zipfile import BadZipFile, ZipFile

from dgl_gsl.errors import DataError

MARKUP = ("GraphML", "GML", "GEXF")

_BY_SUFFIX = {
    ".npz": "npz",
    ".mat": "Matlab",
    ".graphml": "GraphML",
    ".graphmlz": "GraphML",
    ".gml": "GML",
    ".gexf": "GEXF",
    ".dgl": "DGL",
}
_DGL_MAGIC = (0xDD2E4FF046B4A13F).to_bytes(8, "little")

_AS_OBJECT = "If you trust it, load it yourself in Python, and pass the graph to dgl_gsl.run."
_AS_GRAPHML = "Export it as GraphML, or as tables of nodes and edges."
_AS_ARRAYS = "Save its arrays together with numpy.savez, under edges, features and labels."
_NOT_READ = {
    ".pkl .pickle .gpickle .joblib": ("a pickle, which can run code", _AS_OBJECT),
    ".pt .pth": ("a file of torch.save, a pickle that can run code", _AS_OBJECT),
    ".rds .rda .rdata": ("a file of R's", "Export it with igraph's write_graph, as GraphML."),
    ".h5 .hdf5 .h5ad": ("an HDF5 file", _AS_ARRAYS),
    ".npy": ("a single array", _AS_ARRAYS),
    ".mtx": ("a Matrix Market file", "Read it with scipy.io.mmread, and save it with savemat."),
    ".net .paj": ("a Pajek file", _AS_GRAPHML),
    ".dot .gv": ("a Graphviz file", _AS_GRAPHML),
    ".gephi .gdf": ("a file of Gephi's", _AS_GRAPHML),
    ".cys .cyjs .xgmml": ("a file of Cytoscape's", _AS_GRAPHML),
    ".gt": ("a file of graph-tool's", _AS_GRAPHML),
    ".json .jsonl": ("a JSON file", _AS_GRAPHML),
    ".zip .tar .tgz .7z .rar .xz .zst": (
        "an archive",
        "Unpack it, and give its folder or a file in it.",
    ),
}


def format_of(path: Path) -> str | None:
    """None unless `path` is a file that holds a whole graph, in a format that is read."""
    if not path.is_file():
        return None
    named = _BY_SUFFIX.get(_suffix(path))
    if named in MARKUP or (named and path.suffix.lower() != ".gz"):
        return named
    try:
        with path.open("rb") as file:
            start = file.read(2048)
        if start.startswith(b"PK"):
            with ZipFile(path) as archive:
                names = archive.namelist()
            return "npz" if names and all(name.endswith(".npy") for name in names) else None
    except (OSError, BadZipFile):
        return None
    if start.startswith(_DGL_MAGIC):
        return "DGL"
    return "GraphML" if path.suffix.lower() == ".xml" and b"<graphml" in start else None


def refusal_by_suffix(path: Path) -> DataError | None:
    for suffixes, (format, cure) in _NOT_READ.items():
        if _suffix(path) in suffixes.split():
            return DataError(f"{path} is {format}, and that format is not read. {cure}")
    return None


def not_read(path: Path) -> DataError:
    return refusal_by_suffix(path) or DataError(
        f"{path} is in no format that is read. Those are tables, .npz, GraphML, GML, GEXF, "
        "Matlab's .mat and files of dgl.save_graphs. If it is a table, end its name in .csv."
    )


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
