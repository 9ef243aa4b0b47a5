"""Per-vertex, per-triangle and per-pixel rules, and the CPU and CUDA loops around them.

Pixel centres lie on whole numbers. `w` is inverse depth, 1 / z: it is linear across a flat surface's image, and
larger is nearer.
"""
