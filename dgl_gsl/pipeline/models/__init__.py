"""The models that the pipeline trains, each as a class of settings that can build it.

These files import torch only inside methods, so that a mistyped setting is answered at once.
"""

from dgl_gsl.pipeline.models.auto import AutoSettings
from dgl_gsl.pipeline.models.base import ModelSettings, Settings
from dgl_gsl.pipeline.models.baselines import GatSettings, GcnSettings, MlpSettings, SageSettings
from dgl_gsl.pipeline.models.difformer import DifformerSettings
from dgl_gsl.pipeline.models.direct import LabelpropSettings, TreesSettings
from dgl_gsl.pipeline.models.vgcn import VgcnSettings

__all__ = ["MODELS", "ModelSettings", "Settings"]

MODELS: dict[str, type[Settings]] = {
    "auto": AutoSettings,
    "vgcn": VgcnSettings,
    "difformer": DifformerSettings,
    "gcn": GcnSettings,
    "gat": GatSettings,
    "sage": SageSettings,
    "mlp": MlpSettings,
    "trees": TreesSettings,
    "labelprop": LabelpropSettings,
}
