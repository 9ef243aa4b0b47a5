"""How well a small network that is trained on one config's clips does on real people.

One network finds 2D joints in EROS surfaces, and is scored on DHP19's. Another finds limb directions in silhouettes,
and is scored on UTD-MHAD's. `python -m benchmarks.real_people --help` lists the commands.
"""
