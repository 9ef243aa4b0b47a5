"""Making clips on a GPU, in batches. docs/gpu.md has the design.

Helper processes sample scenes and plan each clip's steps (`planning.py`). The one process that owns the GPU runs the
plans in batches (`owner.py`). `feed.py` joins the two.
"""
