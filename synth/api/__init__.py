"""The functions that `synth` exports. Each imports what it needs, and the commands are thin shells over them."""
