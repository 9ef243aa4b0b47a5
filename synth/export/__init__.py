"""`synth export`: a dataset, or its body model, in other tools' formats. `command.py` is the way in."""
