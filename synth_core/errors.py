"""The one error that users are meant to read."""


class SynthError(Exception):
    """A mistake in the user's input. The message names the file or key, the cause and the way out."""
