"""What the user should know about how their files were read."""

import sys
from collections.abc import Iterable

_MOST = 200


class Notes(list[str]):
    """Each note goes to standard error once, and is kept for the JSON report."""

    def add(self, note: str) -> None:
        if note not in self and len(self) < _MOST:
            self.append(note)
            print(printable(note), file=sys.stderr)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def listed(names: Iterable[str], most: int = 12) -> str:
    quoted = [repr(name[:60]) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")
