"""Planning a GPU's steps for one camera's view of a scene. It needs no GPU: see `synth_core.gpu`."""
