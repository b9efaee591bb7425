"""A space of options, and the contract of a plugin that searches one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from pydantic import JsonValue, StrictFloat, StrictInt, model_validator

from manycast.contract.options import Options


class Range(Options):
    """The numbers from `low` to `high`, both included, for a tuner to search."""

    low: StrictInt | StrictFloat
    """The least value."""
    high: StrictInt | StrictFloat
    """The greatest value."""
    log: bool = False
    """Search evenly in the logarithm, as suits a rate or a penalty."""
    integer: bool | None = None
    """Whole numbers only. The default, where both ends are whole and the option is no float."""

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"`low` must be below `high`; got {self.low} and {self.high}.")
        if self.log and self.low <= 0:
            raise ValueError(f"with `log`, `low` must be above zero; got {self.low}.")
        if self.integer and (self.low % 1 or self.high % 1):
            raise ValueError(f"with `integer`, give whole ends; got {self.low} and {self.high}.")
        return self


Space = Mapping[str, Range | Sequence[JsonValue]]
"""For each option, a range or its choices. A tuner finds each range's `integer` settled."""

Trial = Mapping[str, JsonValue]
"""A value for each option of a space."""

Tuner = Callable[[Space, Callable[[Trial], float], int, int], None]
"""Called as `tuner(space, loss, trials, seed)`, it calls `loss` at most `trials` times, and always
alike for one seed. A failed trial's loss is infinite. The caller keeps the best."""
