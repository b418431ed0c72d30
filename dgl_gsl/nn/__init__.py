"""Torch modules for your own DGL training loop."""

from dgl_gsl.nn.baselines import GAT, GCN, MLP, GraphSAGE
from dgl_gsl.nn.difformer import DIFFormer
from dgl_gsl.nn.difformer_conv import DIFFormerConv
from dgl_gsl.nn.diffusion import diffusion_step, energy
from dgl_gsl.nn.vgcn import VGCN, Elbo, stored_prior
from dgl_gsl.ops.features import input_features
from dgl_gsl.structure import EdgePrior, fit_prior

__all__ = [
    "GAT",
    "GCN",
    "MLP",
    "VGCN",
    "DIFFormer",
    "DIFFormerConv",
    "EdgePrior",
    "Elbo",
    "GraphSAGE",
    "diffusion_step",
    "energy",
    "fit_prior",
    "input_features",
    "stored_prior",
]
