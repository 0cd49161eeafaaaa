"""Turns a call's JSON into typed arguments, or says what is wrong with it."""

from typing import TypeVar

import msgspec

from warmline.tools.base import ToolError
from warmline.wire.messages import Json

_Arguments = TypeVar("_Arguments", bound=msgspec.Struct)


def parse_arguments(arguments: Json, kind: type[_Arguments]) -> _Arguments:
    """Models write null for an argument that they leave out, and "5" for 5. Both are taken."""
    fields = msgspec.structs.fields(kind)
    optional = {field.name for field in fields if not field.required}
    given = {
        name: value
        for name, value in arguments.items()
        if value is not None or name not in optional
    }
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join(field.name + "?" * (not field.required) for field in fields)
        problem = str(error).replace("`$.", "`").removeprefix("Object ")
        raise ToolError(f"Invalid arguments: {problem}. The arguments are: {names}.") from error
