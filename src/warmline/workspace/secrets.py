"""Keeps obvious secrets out of indexes and maps. An unmarked password is not caught."""

import re

_SECRET_FILE = re.compile(
    r"""(?ix) (?:^|/) (?:
        \.env (?:rc|[._-][^/]*)? | [^/]*\.env
      | \.(?:netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg)
      | id_(?:rsa|dsa|ecdsa|ed25519)[^/]* | kubeconfig
      | \.?(?:credentials|secrets?) (?:\.(?:json|ya?ml|toml|ini|txt|properties))?
      | [^/]*\.(?:pem|key|p12|pfx|jks|keystore|ppk|tfvars|tfstate|tfstate\.backup)
      | \.(?:ssh|aws|gnupg|kube)/.*
    ) $"""
)
# Each begins with a literal, which the regular expression engine finds fastest.
_SECRETS = tuple(
    re.compile(pattern)
    for pattern in (
        r"-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]*-----|\Z)",
        r"A[KS]IA[A-Z0-9]{16}",
        r"AIza[\w-]{35}",
        r"gh[pousr]_[A-Za-z0-9]{30,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"hf_[A-Za-z0-9]{30,}",
        r"npm_[A-Za-z0-9]{30,}",
        r"sk(?<!\wsk)(?:-|_live_)[\w-]{20,}",
        r"xox[abprs]-[\w-]{10,}",
        r"eyJ[\w-]{10,500}\.eyJ[\w-]{10,}\.[\w-]{10,}",
        r"://[^\s/:@]{1,100}:[^\s/@]{1,200}@",
    )
)
_SECRET_WORDS = ("password", "passwd", "secret", "token", "apikey", "apiKey", "_key", "-key")
# A quoted word, or a bare one that holds a digit and ends the line, as in YAML.
_VALUE = r"""(?:["'][^\s"']{8,}["']|(?=[A-Za-z_+/=-]{0,100}\d)[\w+/=-]{8,500}(?=\r?$))"""
_ASSIGNMENTS = tuple(
    re.compile(rf"""({spelling}["']?[ \t]*(?::=|=>|[:=])[ \t]*){_VALUE}""", re.MULTILINE)
    for word in _SECRET_WORDS
    for spelling in dict.fromkeys((word, word.upper(), word[0].upper() + word[1:]))
)
_MASK = "[secret]"


def is_secret_file(name: str) -> bool:
    return bool(_SECRET_FILE.search(name))


def redact_secrets(text: str) -> str:
    """Mask keys and passwords, without changing any line's number."""
    for pattern in _SECRETS:
        text = pattern.sub(lambda match: _MASK + "\n" * match[0].count("\n"), text)
    for pattern in _ASSIGNMENTS:
        text = pattern.sub(lambda match: match[1] + _MASK, text)
    return text
