"""Torch modules for your own DGL training loop."""

from dgl_gsl._runtime.workers import attention_across_workers
from dgl_gsl.features.inputs import input_features
from dgl_gsl.features.positions import node_positions
from dgl_gsl.features.profiles import node_profiles
from dgl_gsl.nn.baselines import GAT, GCN, MLP, GraphSAGE
from dgl_gsl.nn.consistency import consistency_penalty
from dgl_gsl.nn.difformer import DIFFormer
from dgl_gsl.nn.difformer_conv import DIFFormerConv
from dgl_gsl.nn.diffusion import diffusion_step, energy
from dgl_gsl.nn.elbo import Elbo
from dgl_gsl.nn.graph_predictor import GraphPredictor
from dgl_gsl.nn.vgcn import VGCN
from dgl_gsl.ops.kernels import AdvancedKernel, Kernel, SimpleKernel
from dgl_gsl.ops.typed_edges import TypedEdges
from dgl_gsl.repair import fit_prior
from dgl_gsl.structure import EdgePrior
from dgl_gsl.structure.stored_prior import stored_prior

__all__ = [
    "GAT",
    "GCN",
    "MLP",
    "VGCN",
    "AdvancedKernel",
    "DIFFormer",
    "DIFFormerConv",
    "EdgePrior",
    "Elbo",
    "GraphPredictor",
    "GraphSAGE",
    "Kernel",
    "SimpleKernel",
    "TypedEdges",
    "attention_across_workers",
    "consistency_penalty",
    "diffusion_step",
    "energy",
    "fit_prior",
    "input_features",
    "node_positions",
    "node_profiles",
    "stored_prior",
]
