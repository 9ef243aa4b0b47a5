"""What `synth predict` does alike for every model: the user's request, reading the input, and writing the results.

A recipe's `predict` takes a model and a `Request`. It gives `Results` a picture for each row, and then a `PoseTrack`.
"""
