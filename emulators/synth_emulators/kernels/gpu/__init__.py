"""The GPU's kernels for the sensor and the gray frames."""
