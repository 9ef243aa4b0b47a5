"""The GPU's kernels. Each calls the rules that the CPU's loops call, for one item.

`poses.py` and `lighting.py` do in float32 what NumPy does in float64 for the CPU, once for each frame.
"""
