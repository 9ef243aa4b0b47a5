"""Work for a GPU, planned where there is none, and run in batches.

A *kernel* does one item of a *job*, which is a named tuple of arrays and numbers. A `Plan` lists a clip's kernels and
jobs, and lays out their memory. Any process can write one, with no torch and no CUDA. The process that owns the GPU
uploads many plans at once, and launches each kernel once for all of them. docs/lanes.md has an example.
"""
