"""The limits of an event, and the numbers by which compiled code names kinds, roles and problems."""

from typing import get_args

from livectr.settings import Kind

MAX_BYTES = 1_000_000  # What fits in a Kafka record by default.
MAX_DEPTH = 32
MAX_FEATURES = 1000
MAX_WEIGHT = 1e6

# A field's kind, in the order of `Kind`. Above these bits is the character at which its strings are split, if any.
AUTO, CATEGORY, BUCKET, NUMBER, RAW, TIME, IGNORE = range(7)
KINDS = {name: code for code, name in enumerate(get_args(Kind))}
KIND_BITS = 0xFF
INHERITED = -1

# What a key outside the features stands for, as bits. An id has a bit for each of up to eight parts.
NO_ROLE = 0
LABEL, WEIGHT, FEATURES, TYPE, TS, CANDIDATES, CANDIDATE, PROBABILITY, ID = (1 << bit for bit in range(9))
CLICK_ID = ID << 8
ROLES = {
    "label": LABEL,
    "weight": WEIGHT,
    "features": FEATURES,
    "type": TYPE,
    "ts": TS,
    "candidates": CANDIDATES,
    "candidate": CANDIDATE,
    "probability": PROBABILITY,
}

# What an event is. A request is an impression of several slots.
UNTYPED, LABELLED, IMPRESSION, CLICK, REQUEST, OTHER = range(6)

# Problems are negative, so that a function can return either a position or a problem.
(
    INVALID_JSON,
    INVALID_TEXT,
    NOT_OBJECT,
    NOT_FINITE,
    NOT_NUMBER,
    NOT_TIME,
    NO_LABEL,
    BAD_LABEL,
    BAD_WEIGHT,
    REPEATED_KEY,
    NO_FEATURES,
    BAD_FEATURES,
    TOO_LARGE,
    TOO_DEEP,
    TOO_MANY,
) = range(-1, -16, -1)

PROBLEMS = {
    INVALID_JSON: ("invalid_json", "not valid JSON at byte {byte}"),
    INVALID_TEXT: ("invalid_json", "the string at byte {byte} is cut short, badly escaped or not UTF-8"),
    NOT_OBJECT: ("invalid_json", "expected a JSON object, got {value}"),
    NOT_FINITE: ("bad_value", "{value} is not a finite number"),
    NOT_NUMBER: ("bad_value", "the field is declared numeric, and {value} is not a number"),
    NOT_TIME: ("bad_value", "the field is declared a time, and {value} is neither ISO 8601 nor an epoch time"),
    NO_LABEL: ("no_label", "the event has no {keys.label!r}{nor_type}"),
    BAD_LABEL: ("bad_label", "expected 1 or true for a click and 0, -1 or false for none, got {value}"),
    BAD_WEIGHT: ("bad_weight", f"expected a number above 0 and up to {MAX_WEIGHT:,.0f}, got {{value}}"),
    REPEATED_KEY: ("invalid_json", "the key is given twice"),
    NO_FEATURES: ("no_features", "the event has no {keys.features!r}, and none of the fields listed in the config"),
    BAD_FEATURES: ("no_features", "expected an object, got {value}"),
    TOO_LARGE: ("too_large", f"larger than {MAX_BYTES:,} bytes"),
    TOO_DEEP: ("too_large", f"nested more than {MAX_DEPTH} deep"),
    TOO_MANY: ("too_large", f"more than {MAX_FEATURES:,} features"),
}
"""Each problem's reason, by which it is counted, and its message."""
