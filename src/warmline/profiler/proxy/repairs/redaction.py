"""Recognises text that a client may have taken out so that the model never sees it again."""

import re

_HIDES = re.compile(
    r"redact|secret|sensitiv|confidential|privat|privacy|credential|password|mask|withh[eo]ld|censor"
    r"|scrub|saniti[sz]|polic|secur|unsafe|inject|malicious|blocked|personal|legal|complian|leak"
    r"|moderat|violat|restrict|classified|unauthori|copyright|\b(?:pii|phi|dlp|gdpr|hipaa|keys?)\b",
    re.IGNORECASE,
)
_MASK = re.compile(
    r"\*{3}|x{4}|[█•]{2}|[\[<(]\s*(?:removed|hidden|deleted|filtered|redacted)\b", re.IGNORECASE
)
_CREDENTIAL = re.compile(
    r"\b(?:[sr]k[-_][\w-]{16}|gh[pousr]_\w{20}|github_pat_|AKIA[0-9A-Z]{16}|xox[abp]-\w"
    r"|AIza[\w-]{30}|eyJ[\w-]{8,}\.eyJ|Bearer [\w.-]{16})|PRIVATE KEY-----|://[^\s/:]+:[^\s/@]+@"
    r"|(?:PASSWORD|SECRET|TOKEN|_KEY)\w{0,20}(?:=|: )[^\s$]{6}"
)


def speaks_of_hiding(text: str) -> bool:
    return bool(_HIDES.search(text))


def is_masked(text: str) -> bool:
    return bool(_MASK.search(text))


def holds_credential(text: str) -> bool:
    return bool(_CREDENTIAL.search(text))
