"""Writes a plan as a config file, for the user to edit."""

import json
import re

from livectr.settings import FieldSettings
from livectr_service.files.inference.plan import Plan
from livectr_service.files.notes import printable

_HEAD = """\
# Save this as livectr.toml. Every setting that it leaves out has a default.

# models = ["lr", "poly2", "fm"]  # The learners that run side by side. There is also "ffm".
# serve = "blend"
# negative_rate = 1.0  # The share of non-clicks that the data keeps.

[keys]
# Events sent to the service name their label in the same way. Without this line, they call it "label".
label = {label}

# category  each value is a feature       bucket  a number, in powers of two
# number    sign(x) log(1 + |x|)          raw     x as it is
# time      the hour and the weekday      auto    as a field that is not declared
# ignore    never learned
[fields]
"""


def template(plan: Plan) -> str:
    lines = {f"{_key(name)} = {_value(how)}": plan.verdicts[name].why for name, how in plan.settings.fields.items()}
    width = min(max(map(len, lines), default=0), 50)
    fields = "".join(f"{line:<{width}}  # {printable(why)}\n" for line, why in lines.items())
    return _HEAD.format(label=_quoted(plan.settings.keys.label)) + fields


def _value(value: object) -> str:
    if isinstance(value, FieldSettings):
        return "{" + ", ".join(f"{key} = {_value(part)}" for key, part in value if part is not None) + "}"
    return _quoted(value) if isinstance(value, str) else json.dumps(value)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def _quoted(text: str) -> str:
    escaped = (letter if letter.isprintable() and letter not in '"\\' else f"\\U{ord(letter):08X}" for letter in text)
    return f'"{"".join(escaped)}"'
