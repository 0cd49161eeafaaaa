"""Checks on the JSON Schemas that MCP servers give. `jsonschema` is imported on first use."""

from contextlib import suppress
from itertools import islice
from typing import NoReturn

from warmline.patterns import lazy_pattern
from warmline.text import one_line
from warmline.wire.messages import Json
from warmline.wire.request import ToolSpec

_MOST_PROBLEMS = 5
# Anthropic's patterns, which are the stricter.
_TOOL_NAME = lazy_pattern(r"[A-Za-z0-9_-]{1,64}")
_PROPERTY_NAME = lazy_pattern(r"[A-Za-z0-9_.-]{1,64}")
_CHECKED_FIRST = ("required", "additionalProperties")
_REFUSED_AT_THE_TOP = {"allOf", "anyOf", "oneOf", "not", "enum", "$ref"}


def problems(arguments: Json, schema: Json) -> list[str]:
    """List what is wrong with the arguments. If the schema is at fault, the server judges."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    found = []
    # A faulty schema can make the library raise almost anything.
    with suppress(Exception):
        validator = validators.validator_for(schema, default=Draft202012Validator)
        validator.check_schema(schema)
        checker = validators.extend(validator, {"pattern": _stop})  # type: ignore[no-untyped-call]
        # These come first, so that a pattern does not keep them from being checked.
        ordered = {key: schema[key] for key in _CHECKED_FIRST if key in schema} | schema
        # With a registry of our own, a `$ref` to a URL is not fetched.
        errors = checker(ordered, registry=Registry()).iter_errors(arguments)
        for error in islice(errors, _MOST_PROBLEMS):
            place = error.json_path.removeprefix("$").lstrip(".") or "arguments"
            found.append(f"{place}: {one_line(error.message, 300)}")
    return found


def _stop(*_: object) -> NoReturn:
    """A pattern is the server's to judge: matching one can take hours, deaf to Ctrl-C."""
    raise NotImplementedError


def providers_accept(spec: ToolSpec) -> bool:
    """Whether every provider surely takes this definition. A refusal would end the session."""
    from jsonschema import Draft202012Validator, SchemaError

    schema = spec.parameters
    try:
        Draft202012Validator.check_schema(schema)
    except (SchemaError, RecursionError):
        return False
    return (
        bool(_TOOL_NAME.fullmatch(spec.name))
        and schema.get("type") == "object"
        and not _REFUSED_AT_THE_TOP & schema.keys()
        and "properties" in schema
        and all(map(_PROPERTY_NAME.fullmatch, schema["properties"]))
        and _is_plain(schema)
    )


def _is_plain(value: object) -> bool:
    """No references, which may dangle, and no array without `items`, which OpenAI refuses."""
    if isinstance(value, list):
        return all(map(_is_plain, value))
    if not isinstance(value, dict):
        return True
    bare_array = "array" in str(value.get("type")) and "items" not in value
    return "$ref" not in value and not bare_array and all(map(_is_plain, value.values()))
