"""The definitions, in torch and DGL. Each says where the accelerator, `_cpu`, may stand in for it.

sparse passes:      sparse (`spmm` and `sddmm`), devices
graph convolution:  propagation, blocks (DGL's sampled ones), pair_graph (VGCN's support)
typed messages:     typed_edges
attention:          kernels, attention
pairs of nodes:     pairs, strengths, subgraphs, neighbours, overlap, ranking
any network:        dropout, normalize, row_sums
"""
