"""Names, files and DGL graphs in; one checked `Dataset` out."""

from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.sheets import Tables
from dgl_gsl.data.sources import DATASETS, load
from dgl_gsl.data.splits import Split, draw_split

__all__ = ["DATASETS", "Dataset", "Split", "Tables", "draw_split", "load"]
