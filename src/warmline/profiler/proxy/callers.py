"""Works out who sent a request, and in which session, from its headers and metadata."""

import hmac
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec
from msgspec import Raw, Struct

from warmline.errors import InputError
from warmline.storage import write_private
from warmline.text import one_line
from warmline.wire.parser import WRONG_SHAPE

SALT_VARIABLE = "WARMLINE_PROXY_SALT"
_KEY_HEADERS = ("Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key")
_SECRET_HEADER = re.compile(r"authorization|cookie|key$|token|secret|password", re.IGNORECASE)
# As the lab's peers send them. A subagent's parent comes first, so that both share a session.
_SESSION_HEADERS = (
    "X-Parent-Session-Id",
    "X-Claude-Code-Session-Id",
    "X-Deepseek-Harness-Session-Id",
    "X-Session-Id",
    "Session-Id",
    "Session_id",
)
# Claude Code once wrote user_HASH_account_UUID_session_UUID, and now writes JSON.
_PACKED_ID = re.compile(r"(.*?)(?:_account_[^_]*)?_session_(.+)", re.DOTALL)
_LONGEST_NAME = 128
_KEY_PREFIX = "key-"


class Caller(Struct, frozen=True):
    person: str = ""
    is_named: bool = False
    """`person` comes from a header or from metadata, and not from the key."""
    session: str = ""
    scope: str = ""
    """A hash of the key and every name given, or else the session. Text stays in its scope."""

    @classmethod
    def of_captured(cls, person: str) -> "Caller":
        return cls(person, is_named=bool(person) and not person.startswith(_KEY_PREFIX))


class Callers:
    """With `hashes_names`, names and sessions are hashed as keys always are."""

    def __init__(self, salt: bytes, person_header: str | None, *, hashes_names: bool) -> None:
        if person_header and _SECRET_HEADER.search(person_header):
            raise InputError(
                f"{person_header} may hold a credential, which a capture must not. Name another "
                "header, or none: people are then told apart by a hash of their key."
            )
        self._salt = salt
        self._person_header = person_header
        self._hashes_names = hashes_names

    def identify(
        self, target: str, headers: Mapping[str, str], fields: Mapping[str, Raw]
    ) -> Caller:
        key = credentials(target, headers)
        named = headers.get(self._person_header, "") if self._person_header else ""
        user, session = _metadata(fields)
        session = next(filter(None, map(headers.get, _SESSION_HEADERS)), session)
        person = self._shown("person", named or user) or (
            key and _KEY_PREFIX + self._hash(key)[:12]
        )
        scope = self._hash(repr((key, named, user, "" if named or user else session)))
        return Caller(person, bool(named or user), self._shown("session", session), scope)

    def _shown(self, kind: str, name: str) -> str:
        if name and (self._hashes_names or len(name) > _LONGEST_NAME):
            return f"{kind}-{self._hash(name)[:12]}"
        return one_line(name, _LONGEST_NAME)

    def _hash(self, text: str) -> str:
        return hmac.digest(self._salt, text.encode(errors="backslashreplace"), "sha256").hex()


def credentials(target: str, headers: Mapping[str, str]) -> str:
    """Every key that a request carries, however it was presented."""
    values = [headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
    values += parse_qs(urlsplit(target).query).get("key", ())
    return " ".join(dict.fromkeys(filter(None, values)))


def why_protected(headers: Mapping[str, str], vendor: str | None) -> str:
    """Why a request must be neither changed nor repeated. `vendor` is whose host it goes to.

    A plan's limits are not dollars, and its terms may forbid requests made on its behalf.
    """
    authorization = headers.get("Authorization", "")
    if authorization.startswith("AWS4-"):
        return "this client signs its requests"
    is_signed_in = (
        "sk-ant-oat" in authorization + headers.get("X-Api-Key", "")
        or "oauth-" in headers.get("Anthropic-Beta", "")
        or "ChatGPT-Account-Id" in headers
        or "Copilot-Integration-Id" in headers
        or (vendor == "openai" and authorization and not authorization.startswith("Bearer sk-"))
    )
    return "this client is signed in" if is_signed_in else ""


def stored_salt(state: Path, environ: Mapping[str, str]) -> bytes:
    """The salt for hashes of keys. It lasts, so that a person keeps one name across restarts."""
    if given := environ.get(SALT_VARIABLE):
        return os.fsencode(given)
    path = state / "proxy-salt-1"
    try:
        if not path.exists():
            write_private(path, os.urandom(16).hex().encode())
        return path.read_bytes().strip()
    except OSError:
        # A read-only home costs only the stable names.
        return os.urandom(16)


def _metadata(fields: Mapping[str, Raw]) -> tuple[str, str]:
    """The user and the session that a body states. Either may be empty."""
    stated = {
        name: msgspec.json.decode(fields[name])
        for name in ("metadata", "safety_identifier", "user")
        if name in fields
    }
    metadata = stated.pop("metadata", None)
    metadata = metadata if isinstance(metadata, dict) else {}
    user = _first_name(metadata.get("user_id"), metadata.get("user"), *stated.values())
    session = _first_name(metadata.get("session_id"))
    if user.startswith("{"):
        with suppress(*WRONG_SHAPE):
            ids = msgspec.json.decode(user)
            person = _first_name(*map(ids.get, ("user_id", "account_uuid", "device_id")))
            return person, _first_name(ids.get("session_id"), session)
    packed = _PACKED_ID.fullmatch(user[: 4 * _LONGEST_NAME])
    return (packed[1], packed[2]) if packed else (user, session)


def _first_name(*values: object) -> str:
    return next((str(value) for value in values if value and isinstance(value, str | int)), "")
