"""Tensors in, tensors out. Every fast path lives here, beside its plain twin.

pairs of nodes:     pairs, strengths, subgraphs, neighbours, overlap, ranking
sparse matrices:    patterns, sparse, sparse_loops, nonzeros
graph convolution:  propagation, streaming (in batches), blocks (DGL's sampled ones)
attention:          kernels, attention, sigmoid_product (the advanced kernel)
a DIFFormer layer:  key_sums, apply_linear_attention, row_mix, layer_norm
a VGCN step:        bernoulli, live_pairs
any network:        dropout, likelihood, l2_normalize
features:           features, scaling, positions, profiles, mapped (on disk)
machinery:          fused (joins the twins), compiled, lanes, buffers, constant, workers, checks
"""
