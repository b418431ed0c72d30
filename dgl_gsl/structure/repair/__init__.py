"""Fits the prior to the data, and audits the edges on the way. `fitting` is the entry."""
