"""The repository that every harness works on, and the actions that make sense in it."""

from warmline.lab.peers.actions import Edit, Read, Search, Shell

INSTRUCTIONS = "# Working here\n\nPrices are whole cents. Keep functions short.\n"
# 250 lines and 18 KB a table: below most harnesses' limits on one result, so all carry the same.
_ZONES = 250


def _table(name: str) -> str:
    rows = (
        f"{name} fee of zone {zone:3}: {zone * 7 % 900:3} cents a parcel, "
        f"and {zone % 9} percent of its value\n"
        for zone in range(_ZONES)
    )
    return "".join([*rows, f"There is no other {name} zone.\n"])


FILES = {
    "AGENTS.md": INSTRUCTIONS,
    "customs.txt": _table("customs"),
    "freight.txt": _table("freight"),
    "storage.txt": _table("storage"),
    "returns.txt": _table("returns"),
    "tax.py": "TAX_PERCENT = 19\n\n\ndef tax(cents):\n    return cents * TAX_PERCENT // 100\n",
    "limits.py": "MOST_PARCELS = 4096\n",
}
COMMIT_SUBJECT = "Add the fee tables"

READ_CUSTOMS = Read("customs.txt", expect="no other customs zone")
READ_FREIGHT = Read("freight.txt", expect="no other freight zone")
READ_STORAGE = Read("storage.txt", expect="no other storage zone")
READ_RETURNS = Read("returns.txt", expect="no other returns zone")
READ_TAX = Read("tax.py", expect="def tax(cents)")
SEARCH_LIMIT = Search("MOST_PARCELS", expect="limits.py")
LIST_AUTHORS = Shell("git log --format=by-%an", expect="by-Lab")
RAISE_TAX = Edit("tax.py", 1, "TAX_PERCENT = 19", "TAX_PERCENT = 21")
