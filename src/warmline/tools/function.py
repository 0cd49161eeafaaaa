"""A Python function as a tool."""

import asyncio
import inspect
import re
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec

from warmline.errors import InputError
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome
from warmline.wire.messages import Json
from warmline.wire.request import ToolSpec


class FunctionTool:
    """The annotations give the schema, and the docstring the description."""

    def __init__(self, function: Callable[..., object]) -> None:
        name = getattr(function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
            raise InputError(f"A tool must be a function with a plain name, not {function!r}.")
        self._function = function
        try:
            self._arguments = _arguments_type(function)
            _, schemas = msgspec.json.schema_components(
                [self._arguments], ref_template="#/$defs/{name}"
            )
        except (NameError, TypeError) as error:
            raise InputError(f"The parameters of {name} have no JSON form: {error}") from error
        parameters = schemas.pop(self._arguments.__name__)
        del parameters["title"]
        if schemas:
            parameters["$defs"] = schemas
        self.spec = ToolSpec(name, inspect.getdoc(function) or name, parameters)

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        keywords = msgspec.structs.asdict(parse_arguments(arguments, self._arguments))

        async def run() -> ToolOutcome:
            try:
                # In a thread, so that a slow function does not hold up the keeper.
                value = await asyncio.to_thread(self._function, **keywords)
                if inspect.isawaitable(value):
                    value = await value
            except Exception as error:
                raise ToolError(f"{type(error).__name__}: {error}") from error
            if isinstance(value, str):
                return ToolOutcome(value)
            return ToolOutcome(msgspec.json.encode(value, enc_hook=str).decode())

        subject = msgspec.json.encode(arguments).decode()
        return Action(self.spec.name, "execute", subject, run, vouched=True)


def _arguments_type(function: Callable[..., object]) -> type[msgspec.Struct]:
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(f"{function.__name__} cannot be a tool: `{parameter}` takes no name.")
        default = () if parameter.default is parameter.empty else (parameter.default,)
        fields.append((name, hints.get(name, Any), *default))
    return msgspec.defstruct("_Arguments", fields, kw_only=True, forbid_unknown_fields=True)
