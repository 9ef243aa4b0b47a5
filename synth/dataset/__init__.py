"""Datasets on disk: clip files, the manifest, and the torch `Dataset` over them."""
