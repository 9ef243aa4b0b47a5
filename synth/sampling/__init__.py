"""Drawing a `Scene` from the config: a pure function of the config, the seed, the split and the index."""
