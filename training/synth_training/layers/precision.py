"""Keeping geometry out of mixed precision."""

import functools
from collections.abc import Callable
from typing import Any

import torch


def full_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run a function in 32 bits, even under autocast. Geometry in 16 bits would be off by centimetres."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        with torch.autocast("cuda" if torch.is_autocast_enabled("cuda") else "cpu", enabled=False):
            return function(*args, **options)

    return call
