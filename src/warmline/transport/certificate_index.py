"""Finds OpenSSL's hashed folder of certificate authorities, where it can stand in for the bundle.

Parsing the system's bundle is a fifth of the start-up's work. From the folder, OpenSSL reads only
the authority that a server names. Both are trusted by default, so nothing is added.
"""

import os

from warmline.patterns import lazy_pattern

_HASHED_NAME = lazy_pattern(r"[0-9a-f]{8}\.\d")
_END = b"-----END "


def holds_bundle(folder: str, bundle: str) -> bool:
    """Whether OpenSSL can look up each of the bundle's certificates in the folder.

    Checked at every start, since people append their company's authority to the bundle alone.
    """
    try:
        wanted = _certificates(bundle)
        names = filter(_HASHED_NAME.fullmatch, os.listdir(folder))  # noqa: PTH208
        # A file's name is the hash of its first certificate.
        indexed = {first for name in names for first in _certificates(f"{folder}/{name}")[:1]}
    except OSError:
        return False
    return bool(wanted) and indexed.issuperset(wanted)


def _certificates(path: str) -> list[bytes]:
    """The text of each, without the comments between them."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each is slow)
        blocks = file.read().split(_END)[:-1]
    return [block.rpartition(b"-----BEGIN ")[2] for block in blocks]
