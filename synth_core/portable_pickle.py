"""Pickles that other people's older environments can load."""

import io
import pickle
from typing import Any

_PROTOCOL = 3  # Every Python 3 reads it.
# Private modules that pickles would name, to the names that old and new releases both answer to.
_PORTABLE_MODULES = {"numpy._core.multiarray": "numpy.core.multiarray", "scipy.sparse._csc": "scipy.sparse"}


class _PortablePickler(pickle._Pickler):
    """The pure-Python pickler, as only that one lets us choose how a class or function is named."""

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if module := _PORTABLE_MODULES.get(obj.__module__):
            self.write(pickle.GLOBAL + f"{module}\n{obj.__name__}\n".encode())  # type: ignore[attr-defined]
        else:
            super().save_global(obj, name)  # type: ignore[misc]


def portable_pickle(value: Any) -> bytes:
    """`pickle.dumps`, except that NumPy 1 can load the arrays and scalars that NumPy 2 made."""
    buffer = io.BytesIO()
    _PortablePickler(buffer, _PROTOCOL).dump(value)
    return buffer.getvalue()
