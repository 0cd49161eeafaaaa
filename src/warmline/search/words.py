"""Turning prose and identifiers into the words that are indexed and sought."""

import re
import unicodedata

# Kana, Han and Hangul put no spaces between words.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
# Anything longer is a hash or encoded data.
_LONGEST_WORD = 64
# A pasted log must not become a query of thousands of terms.
_MOST_QUERY_WORDS = 128

# English function words.
_STOP_LIST = """
a about after again all also am an and any are as at be because been before being between both but
by can could d did do does doing during each for from had has have having he her here hers him his
how i if in into is it its just ll m me more most my myself no nor not of on only or other our ours
please re s she should so some such t than that the their theirs them then there these they this
those through to too until us ve very was we were what when where which while who whom whose why
will with would you your yours
"""
_STOP_WORDS = frozenset(_STOP_LIST.split())


def words_of(text: str) -> list[str]:
    """Split text into runs of letters and digits, so that no search syntax survives.

    `getUser` gives `getuser`, `get` and `user`; unspaced scripts give overlapping pairs.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    words = []
    for unspaced, word in _RUN.findall(text):
        if unspaced:
            words += [unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1))]
        elif len(word) <= _LONGEST_WORD:
            words.append(word.lower())
            if not word.islower() and len(parts := _CAMEL_HUMP.split(word)) > 1:
                words += [part.lower() for part in parts]
    return words


def spaced(identifier: str) -> str:
    """`mail__sendLetter` as `mail send Letter`, which a model reads as English."""
    return re.sub(r"[\W_]+", " ", _CAMEL_HUMP.sub(" ", identifier)).strip()


def query_words(query: str) -> list[str]:
    """The distinct words worth seeking. Function words count only where there is nothing else."""
    words = list(dict.fromkeys(words_of(query)))
    return ([word for word in words if word not in _STOP_WORDS] or words)[:_MOST_QUERY_WORDS]
