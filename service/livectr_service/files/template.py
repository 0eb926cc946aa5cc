"""Writes a plan as a config file, for the user to edit."""

import json
import re
from collections.abc import Mapping

from livectr.settings import FieldSettings
from livectr_service.files.inference.plan import Plan
from livectr_service.files.notes import printable

_HEAD = """\
# Save this as livectr.toml. Every setting that it leaves out has a default.

# models = ["lr", "poly2", "fm"]  # The learners that run side by side. There is also "ffm".
# serve = "blend"
# negative_rate = 1.0  # The share of non-clicks that the data keeps.

{tables}# category  each value is a feature       bucket  a number, in powers of two
# number    sign(x) log(1 + |x|)          raw     x as it is
# time      the hour and the weekday      auto    as a field that is not declared
# ignore    never learned
[fields]
"""
_KEYS = "# Events sent to the service must name their parts in the same way.\n"


def template(plan: Plan, top: Mapping[str, object] = {}, kafka: Mapping[str, object] = {}) -> str:
    """Write the plan, after some `top` settings and those of `kafka`."""
    keys, types = (group.model_dump(exclude_defaults=True) for group in (plan.settings.keys, plan.settings.types))
    groups = {"": top, "[kafka]\n": kafka, "[types]\n": types, f"[keys]\n{_KEYS}": keys}
    tables = [title + _lines(group) for title, group in groups.items() if group]
    lines = {f"{_key(name)} = {_value(how)}": plan.verdicts[name].why for name, how in plan.settings.fields.items()}
    width = min(max(map(len, lines), default=0), 50)
    fields = "".join(f"{line:<{width}}  # {printable(why)}\n" for line, why in lines.items())
    return _HEAD.format(tables="".join(f"{table}\n" for table in tables)) + fields


def _lines(settings: Mapping[str, object]) -> str:
    return "".join(f"{name} = {_value(value)}\n" for name, value in settings.items())


def _value(value: object) -> str:
    if isinstance(value, FieldSettings):
        return "{" + ", ".join(f"{key} = {_value(part)}" for key, part in value if part is not None) + "}"
    if isinstance(value, tuple):
        return _value(value[0]) if len(value) == 1 else f"[{', '.join(map(_value, value))}]"
    return _quoted(value) if isinstance(value, str) else json.dumps(value)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def _quoted(text: str) -> str:
    escaped = (letter if letter.isprintable() and letter not in '"\\' else f"\\U{ord(letter):08X}" for letter in text)
    return f'"{"".join(escaped)}"'
