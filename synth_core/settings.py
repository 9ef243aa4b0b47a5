"""The base of every config section, and the type of a key that is sampled for each clip."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, WrapValidator
from pydantic import ValidatorFunctionWrapHandler as Handler

Span = float | tuple[float, float]


class Settings(BaseModel):
    """A section of a config: frozen, with no unknown keys and only finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def within(lowest: float, highest: float) -> WrapValidator:
    """Checks a `Span`: one number, or [low, high]."""

    def check(value: Any, handler: Handler, info: ValidationInfo) -> Span:
        try:
            span = handler(value)
        except ValidationError:
            raise ValueError("must be a finite number or a [low, high] range") from None
        low, high = bounds(span)
        if low > high:
            raise ValueError("a range is written [low, high]")
        if low < lowest or high > highest:
            raise ValueError(f"must lie between {lowest:g} and {highest:g}")
        return span

    return WrapValidator(check)


def bounds(span: Span) -> tuple[float, float]:
    """The low and high end of a range. One number is both."""
    return span if isinstance(span, tuple) else (span, span)


Share = Annotated[Span, within(0, 1)]
