"""Networks, losses, metrics, training loops and readers for real datasets. `synth` hands this package its clips."""
