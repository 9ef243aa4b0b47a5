"""Training, scoring and running models. Each model has a folder in `models`, and all else is shared by them."""
