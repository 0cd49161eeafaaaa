"""Which grants the user has accepted or declined, and which rules a repository has had.

Other agents rewrite their settings all day, so consent covers each grant and not a whole file:
a new allow rule needs an answer, and the hooks beside it stay on meanwhile. A command can write a
repository's files, so a deny or ask rule outlives its line until the user agrees to its removal.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.config.importers.source import Grant, Restriction, Source
from warmline.config.places import Home, repository_root
from warmline.errors import InputError
from warmline.storage import check_format, write_private
from warmline.text import one_line

FORMAT = 1
_PERSONAL = "user"


class _Record(Struct):
    format: int = FORMAT
    answers: dict[str, dict[str, bool]] = {}
    """By a repository's URI, or `user`, and then by each grant's digest."""
    restrictions: dict[str, list[Restriction]] = {}
    """By the URI of the folder whose settings held them."""
    announced: dict[str, list[str]] = {}
    """By a file's URI: what the user has been told is not used."""


class Consent:
    """The answers for a repository's files or, without a `workspace`, for the user's own."""

    def __init__(self, home: Home, workspace: Path | None, sources: Sequence[Source]) -> None:
        self.personal = workspace is None
        self.command = "warmline trust --user" if self.personal else "warmline trust"
        self.sources = [source for source in sources if source.personal == self.personal]
        self._file = home.consent_file
        self._record = self._read()
        root = workspace and repository_root(workspace)
        self._scope = root.as_uri() if root else _PERSONAL
        self._present: dict[str, list[Restriction]] = {
            folder.as_uri(): [r for s in self.sources if s.folder == folder for r in s.restrictions]
            for folder in filter(None, (root, workspace))
        }
        self._above = [folder.as_uri() for folder in workspace.parents] if workspace else []

    def answer(self, grant: Grant) -> bool | None:
        """None until the user has been asked."""
        return self._record.answers.get(self._scope, {}).get(grant.digest)

    def unanswered(self, source: Source) -> list[Grant]:
        return [grant for grant in source.grants if self.answer(grant) is None]

    def restrictions(self) -> list[Restriction]:
        """The deny and ask rules in force, which are remembered from now on.

        Those of the folders above count, since a new `.git` makes a subfolder look like the top.
        """
        remembered = self._record.restrictions
        grown = {
            folder: list(dict.fromkeys([*remembered.get(folder, []), *present]))
            for folder, present in self._present.items()
        }
        if any(rules != remembered.get(folder, []) for folder, rules in grown.items()):
            self._save({}, grown)
        kept = (rule for folder in (*grown, *self._above) for rule in remembered.get(folder, []))
        return [*(rule for source in self.sources for rule in source.restrictions), *kept]

    def unannounced(self, source: Source) -> list[str]:
        """What the user has yet to be told of, which counts as told from now on."""
        uri = source.path.as_uri()
        news = list(source.announced)
        for told in self._record.announced.get(uri, ()):
            if told in news:
                news.remove(told)
        if news:
            self._save({}, {}, {uri: source.announced})
        return news

    def removed(self) -> list[Restriction]:
        """The rules that have left the repository's files, and are still in force."""
        remembered = self._record.restrictions
        return [
            rule
            for folder, present in self._present.items()
            for rule in remembered.get(folder, [])
            if rule not in present
        ]

    def describe(self, *, declined_too: bool = False) -> str:
        """List what `accept` would change, for the person who decides. Empty if nothing."""
        waiting = (None, False) if declined_too else (None,)
        lines = []
        for source in self.sources:
            if grants := [grant for grant in source.grants if self.answer(grant) in waiting]:
                lines.append(f"{source.path}:")
                lines += (f"  {g.describe(with_values=not self.personal)}" for g in grants)
                lines += (f"  (not used: {one_line(each, 200)})" for each in source.unused)
        if removed := self.removed():
            lines += ["Removed from the repository's settings:", *(f"  {r}" for r in removed)]
        return "".join(f"{line}\n" for line in lines)

    def accept(self) -> None:
        """Accept every grant that the files now hold, and the removal of any rule."""
        self._save({g.digest: True for s in self.sources for g in s.grants}, self._present)

    def accept_only(self, grant: Grant) -> None:
        self._save({grant.digest: True}, {})

    def decline(self) -> None:
        """Decline the grants that have no answer yet, so that nobody is asked again."""
        self._save({g.digest: False for s in self.sources for g in self.unanswered(s)}, {})

    def revoke(self) -> None:
        self._save(dict.fromkeys(self._record.answers.get(self._scope, ()), False), {})

    def _read(self) -> _Record:
        try:
            content = self._file.read_bytes()
            version = msgspec.json.decode(content, type=dict).get("format")
            check_format(self._file, version if isinstance(version, int) else FORMAT, FORMAT)
            return msgspec.json.decode(content, type=_Record)
        except FileNotFoundError:
            return _Record()
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self._file} is damaged ({error}). Delete it and run `warmline trust` again."
            ) from error

    def _save(
        self,
        answers: dict[str, bool],
        restrictions: dict[str, list[Restriction]],
        announced: dict[str, list[str]] | None = None,
    ) -> None:
        # Read again, since another session may have answered for another repository.
        record = self._record = self._read()
        record.answers.setdefault(self._scope, {}).update(answers)
        record.restrictions.update(restrictions)
        record.announced.update(announced or {})
        write_private(self._file, msgspec.json.encode(record))
