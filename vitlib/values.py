"""Typed, frozen values, checked by pydantic, whose errors name the nearest right setting."""

from collections.abc import Iterable
from dataclasses import fields
from functools import wraps
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform, get_args, get_origin

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from vitlib.errors import VitlibError, check_choice

T = TypeVar("T")
Where = dict[str, Any]  # columns of `load_runs`, and their values
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Side = Annotated[int, Field(ge=16, le=2048)]  # one such image takes 13 MB of the cache
# papermill makes a number of any text that looks like one.
_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


@dataclass_transform(frozen_default=True)
def value(cls: type[T]) -> type[T]:
    made: Any = dataclass(cls, frozen=True, config=_CONFIG)
    kinds, build = {field.name: field.type for field in fields(made)}, made.__init__
    in_order = [*(field.name for field in fields(made) if field.kw_only is not True), "last value"]

    @wraps(build)
    def checked_init(self: T, *arguments: Any, **settings: Any) -> None:
        for name in settings:
            check_choice(f"setting of {cls.__name__}", name, kinds)
        try:
            build(self, *arguments, **settings)
        except ValidationError as error:
            place, *_ = error.errors()[0]["loc"] or [cls.__name__]
            name = in_order[min(place, len(in_order) - 1)] if isinstance(place, int) else place
            raise _explained(name, kinds.get(name), error) from None

    made.__init__ = checked_init
    return made


def check(name: str, kind: Any, given: object) -> Any:
    """``given`` as a value of that type."""
    try:
        return TypeAdapter(kind, config=_CONFIG).validate_python(given)
    except ValidationError as error:
        raise _explained(name, kind, error) from None


def _explained(name: str, kind: Any, error: ValidationError) -> VitlibError:
    first, *others = error.errors()
    if isinstance(cause := first.get("ctx", {}).get("error"), VitlibError):
        return cause
    if first["type"] == "missing":
        return VitlibError(f"{error.title} needs its {name}.")
    if get_origin(kind) is Literal:
        check_choice(name, first["input"], get_args(kind))
    alike: Iterable[Any] = (
        each for each in (first, *others) if each["loc"][:-1] == first["loc"][:-1]
    )
    wanted = dict.fromkeys(
        e["msg"].removeprefix("Input ") for e in alike if e["input"] is first["input"]
    )
    return VitlibError(f"{name} {', or '.join(wanted)}; it is {first['input']!r:.80}.")
