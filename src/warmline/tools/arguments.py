"""Turns a call's JSON into typed arguments, or says what is wrong and what would be right."""

from typing import TypeVar

import msgspec

from warmline.tools.base import ToolError
from warmline.wire.messages import Json

_Arguments = TypeVar("_Arguments", bound=msgspec.Struct)
_DEEPEST = 4


def parse_arguments(arguments: Json, kind: type[_Arguments]) -> _Arguments:
    """Models write null for an argument that they leave out, and "5" for 5. Both are taken."""
    shape = msgspec.inspect.type_info(kind)
    try:
        return msgspec.convert(_without_nulls(arguments, shape), kind, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").removeprefix("Object ")
        valid = _described(shape)[1:-1] or "none"
        raise ToolError(f"Invalid arguments: {problem}. The arguments are: {valid}.") from error


def _without_nulls(value: object, shape: msgspec.inspect.Type) -> object:
    if isinstance(shape, msgspec.inspect.CollectionType) and isinstance(value, list):
        return [_without_nulls(item, shape.item_type) for item in value]
    if not (isinstance(shape, msgspec.inspect.StructType) and isinstance(value, dict)):
        return value
    fields = {field.encode_name: field for field in shape.fields}
    return {
        name: _without_nulls(inner, fields[name].type) if name in fields else inner
        for name, inner in value.items()
        if inner is not None or name not in fields or fields[name].required
    }


def _described(shape: msgspec.inspect.Type, depth: int = 0) -> str:
    """Names and choices, as in `{items: [{text, status?: "open" | "done"}]}`; "" for the rest."""
    kinds = msgspec.inspect
    if depth > _DEEPEST:
        return ""
    match shape:
        case kinds.StructType() | kinds.DataclassType() | kinds.TypedDictType():
            fields = (
                (each.encode_name + "?" * (not each.required), _described(each.type, depth + 1))
                for each in shape.fields
            )
            return f"{{{', '.join(': '.join(filter(None, field)) for field in fields)}}}"
        case kinds.CollectionType():
            return f"[{_described(shape.item_type, depth + 1) or '...'}]"
        case kinds.LiteralType() | kinds.EnumType():
            values = shape.cls if isinstance(shape, kinds.EnumType) else shape.values
            return " | ".join(msgspec.json.encode(value).decode() for value in values)
        case kinds.UnionType():
            return " | ".join(filter(None, (_described(each, depth) for each in shape.types)))
        case kinds.Metadata():
            return _described(shape.type, depth)
    return ""
