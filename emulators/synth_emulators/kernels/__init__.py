"""The sensor's per-pixel rules, and the CPU and CUDA loops around them."""
