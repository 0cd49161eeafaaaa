"""Checks JSON against the official SDKs' request types.

Not with pydantic, which lets unknown keys through and never looks inside an `Iterable`.
"""

import collections.abc
import types
import typing
from functools import cache

import typing_extensions as extensions

_SEQUENCES = (list, collections.abc.Iterable, collections.abc.Sequence)


def faults(value, kind, path="$"):
    origin, arguments = extensions.get_origin(kind), extensions.get_args(kind)
    if kind in (object, typing.Any):
        return []
    if origin in (extensions.Required, extensions.NotRequired, typing.Annotated):
        return faults(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        return _union_faults(value, arguments, path)
    if extensions.is_typeddict(kind):
        return _object_faults(value, kind, path)
    if isinstance(value, list) and _is_sequence(origin):
        found = (faults(item, arguments[0], f"{path}[{i}]") for i, item in enumerate(value))
        return [fault for each in found for fault in each]
    if isinstance(value, dict) and origin is dict:
        found = (faults(item, arguments[1], f"{path}.{key}") for key, item in value.items())
        return [fault for each in found for fault in each]
    if origin in (typing.Literal, extensions.Literal):
        fits = any(value == option and type(value) is type(option) for option in arguments)
    else:
        fits = type(value) is kind or (kind is float and type(value) is int)
    return [] if fits else [f"{path}: wrong value"]


def _is_sequence(origin):
    return origin in _SEQUENCES or getattr(origin, "__name__", "") == "SequenceNotStr"


def _union_faults(value, options, path):
    """Those of the option that fails deepest, which is the one that was meant."""
    attempts = [faults(value, option, path) for option in options]
    if not all(attempts):
        return []
    return max(attempts, key=lambda found: (min(f.index(":") for f in found), -len(found)))


def _object_faults(value, kind, path):
    if not isinstance(value, dict):
        return [f"{path}: not an object"]
    fields = _fields(kind)
    found = [
        f"{path}: lacks {name}"
        for name, field in fields.items()
        if extensions.get_origin(field) is extensions.Required and name not in value
    ]
    for name, item in value.items():
        known = name in fields
        found += (
            faults(item, fields[name], f"{path}.{name}") if known else [f"{path}.{name}: unknown"]
        )
    return found


@cache
def _fields(kind):
    return extensions.get_type_hints(kind, include_extras=True)
