"""Backends for one step: CPU kernels, batches, CUDA graphs and int8."""
