"""Field names: from a key under a parent to the field's hash, kind and role."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from livectr.compiled import Bytes, Ints, inline, kernel, outline
from livectr.compiled.machine import at, put
from livectr.features.codes import CLICK, CLICK_ID, ID, IMPRESSION, INHERITED, KIND_BITS, KINDS, NO_ROLE, ROLES
from livectr.features.text import hash_text, mix, read_letter
from livectr.settings import ModelSettings, field_name, fold_case

ROOT, TYPES = 1, 2
_DOT = ord(".")
_MEMO = 1 << 13
_CASED = 0x1F000  # No code point from here on has a case.


def _letter_table() -> NDArray[np.int32]:
    """Map each code point to its one case, or to its negative if it is white space."""
    codes = np.arange(_CASED, dtype=np.int32)
    letters = codes.view("U1")
    cased = np.strings.islower(letters) | np.strings.istitle(letters)
    codes[cased] = [ord(fold_case(letter)) for letter in letters[cased].tolist()]
    return np.where(np.strings.isspace(letters), -codes, codes)


_LETTERS = _letter_table()


def name_table(settings: ModelSettings) -> Ints:
    """Build the rows that `resolve` works on: a memo of keys seen, then each declared name's hash, kind and role.

    The names of types are declared under a root of their own, with the kind of event in place of a role.
    """
    declared = defaultdict[int, list[int]](lambda: [INHERITED, NO_ROLE])
    for name, field in settings.declared.items():
        declared[field_key(name)][0] = KINDS[field.kind] | ord(field.split or "\0") << 8
    keys = settings.keys
    roles = [(getattr(keys, name), role) for name, role in ROLES.items()]
    roles += [(key, ID << part) for part, key in enumerate(keys.id)]
    roles += [(key, CLICK_ID << part) for part, key in enumerate(keys.click_id or keys.id)]
    for key, role in roles:
        declared[field_key(key)][1] |= role
    for event, names in ((IMPRESSION, settings.types.impression), (CLICK, settings.types.click)):
        for name in names:
            declared[field_key(name, TYPES)][1] = event
    table = np.zeros((_MEMO + len(declared), 4), np.int64)
    table[_MEMO:, 1:] = [[path, *meaning] for path, meaning in declared.items()]
    return table


def field_key(name: str, root: int = ROOT) -> int:
    """Return a field's hash. The keys of its features share its upper half."""
    return _hash_letters(np.array([ord(letter) for letter in field_name(name)], np.int64), root)


@kernel
def _hash_letters(letters: Ints, root: int) -> int:
    path = mix(root, _DOT)
    for i in range(len(letters)):
        path = mix(path, at(letters, i))
    return path


@inline
def resolve(names: Ints, data: Bytes, start: int, end: int, parent: int) -> tuple[int, int, int]:
    """Return the hash, declared kind and role of the field that the key at `data[start:end]` names under `parent`."""
    key = hash_text(data, start, end, parent) | 1
    row = 4 * (key >> 32 & _MEMO - 1)
    if at(names, row) != key:
        put(names, row, key)
        _remember(names, row, data, start, end, parent)
    return at(names, row + 1), at(names, row + 2), at(names, row + 3)


@outline
def _remember(names: Ints, row: int, data: Bytes, i: int, end: int, parent: int) -> None:
    """Hash a name letter by letter, so that a dotted key and the nested keys that spell it are the same field."""
    path = spaced = mix(parent, _DOT)
    kind, started = INHERITED, False
    while i < end:
        code, i = read_letter(data, i)
        code = at(_LETTERS, code) if code < _CASED else code
        if code == _DOT:
            kind = _declared(names, spaced, kind)[0]
            kind = kind if kind == INHERITED else kind & KIND_BITS
        started |= code >= 0
        if started:
            spaced = mix(spaced, abs(code))
        if code >= 0:
            path = spaced
    kind, role = _declared(names, path, kind)
    put(names, row + 1, path)
    put(names, row + 2, kind)
    put(names, row + 3, role)


@inline
def _declared(names: Ints, path: int, kind: int) -> tuple[int, int]:
    for row in range(_MEMO, len(names)):
        if names[row, 1] == path:
            return (kind if names[row, 2] == INHERITED else names[row, 2]), names[row, 3]
    return kind, NO_ROLE
