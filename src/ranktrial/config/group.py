"""The base class and the value types of the config's groups."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _function_name(name: str) -> str:
    if not re.fullmatch(r".+:[^\W\d][\w.]*", name):
        raise ValueError("write it as package.module:name or file.py:name")
    return name


def _address(url: str) -> str:
    if not re.match(r"https?://[^/]", url):
        raise ValueError("it must start with http:// or https://")
    return url


Positive = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]
Tree = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Concurrency = Annotated[int, Field(gt=0, le=256)]
FunctionName = Annotated[str, AfterValidator(_function_name)]
Address = Annotated[str, AfterValidator(_address)]


class Group(BaseModel):
    """A group of config keys. It refuses unknown keys, and never repeats a value in an error, as it may be a secret."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True, defer_build=True)

    def changed(self) -> set[str]:
        """Return the keys whose values are not the defaults."""
        return set(self.model_dump(exclude_defaults=True))
