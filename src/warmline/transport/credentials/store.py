"""Keeps named secrets in the system's keyring, or else in a file that only the user can read."""

import fcntl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.config.places import Home
from warmline.errors import InputError
from warmline.storage import check_format, make_private_folder, write_private
from warmline.text import without_bom

FORMAT = 1
_SERVICE = "warmline"


class _Format(Struct):
    format: int = FORMAT


class _Index(_Format):
    secrets: dict[str, str | None] = {}
    """None stands for one in the keyring, which is too slow to load just to find it empty."""


class SecretStore:
    def __init__(self, home: Home, environ: Mapping[str, str]) -> None:
        self.folder = home.state / "credentials"
        self._file = self.folder / "secrets.json"
        # WARMLINE_HOME promises that all state is in that folder.
        self._may_use_keyring = not environ.get("WARMLINE_HOME")
        self._from_keyring: dict[str, str] = {}

    def names(self) -> list[str]:
        return list(self._read().secrets)

    def get(self, name: str) -> str | None:
        secrets = self._read().secrets
        if name not in secrets or secrets[name] is not None:
            return secrets.get(name)
        import keyring

        with _keyring_errors():
            secret = keyring.get_password(_SERVICE, name)
        if secret:
            self._from_keyring[name] = secret
        return secret

    def readable(self) -> dict[str, str]:
        """The secrets that are known without asking the keyring, which may ask the user."""
        return self._from_keyring | {k: v for k, v in self._read().secrets.items() if v}

    def set(self, name: str, secret: str) -> str:
        """Returns where the secret is now kept, in words for the user."""
        with self._editing() as secrets:
            in_keyring = self._may_use_keyring and _put_in_keyring(name, secret)
            secrets[name] = None if in_keyring else secret
        return "the system's keyring" if in_keyring else str(self._file)

    def delete(self, name: str) -> bool:
        """False if there was no such secret."""
        if name not in self.names():
            return False
        with self._editing() as secrets:
            if secrets.pop(name, "") is None:
                import keyring

                with _keyring_errors():
                    if keyring.get_password(_SERVICE, name) is not None:
                        keyring.delete_password(_SERVICE, name)
        return True

    def lock_file(self, name: str) -> Path:
        make_private_folder(self.folder)
        return self.folder / f"{name}.lock"

    @contextmanager
    def _editing(self) -> Iterator[dict[str, str | None]]:
        with self.lock_file("secrets").open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            index = self._read()
            yield index.secrets
            write_private(self._file, msgspec.json.encode(index))

    def _read(self) -> _Index:
        try:
            content = without_bom(self._file.read_bytes())
            check_format(self._file, msgspec.json.decode(content, type=_Format).format, FORMAT)
            return msgspec.json.decode(content, type=_Index)
        except (FileNotFoundError, NotADirectoryError):
            return _Index()
        except OSError as error:
            raise InputError(f"Cannot read {self._file}: {error.strerror}.") from error
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(
                f"{self._file} is damaged. Delete it, and run `warmline login` again."
            ) from error


def _put_in_keyring(name: str, secret: str) -> bool:
    """False where no keyring can be used, as on most servers and in containers."""
    import keyring

    try:
        with _keyring_errors():
            keyring.set_password(_SERVICE, name, secret)
            # The backend that `keyring --disable` selects takes everything and keeps nothing.
            return keyring.get_password(_SERVICE, name) == secret
    except InputError:
        return False


@contextmanager
def _keyring_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Backends let the errors of D-Bus and the like through.
        raise InputError(
            f"The system's keyring cannot be used ({type(error).__name__}). "
            "Unlock it, or run `warmline login` again."
        ) from error
