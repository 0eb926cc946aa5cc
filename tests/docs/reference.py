"""Writes docs/configuration.md from the settings themselves."""

import ast
import inspect
import json
from itertools import pairwise

from pydantic import BaseModel, ByteSize
from pydantic_core import PydanticUndefined

from livectr.settings import FieldSettings
from livectr_service.config import Config

HEAD = """\
# Configuration

Everything has a default. `livectr.toml` in the working folder, or the file given with `--config`, is overridden by
`LIVECTR_*` variables, and those by flags. An unknown key or variable is an error.

```toml
port = 9000
models = ["lr", "fm"]

[fm]
k = 8
```

The same as variables: `LIVECTR_PORT=9000`, `LIVECTR_MODELS='["lr", "fm"]'` and `LIVECTR_FM__K=8`. Keep passwords and
tokens in variables. On Kubernetes, a Service called `livectr` sets variables with that prefix, so turn
`enableServiceLinks` off.

A store remembers `fields`, `models` and the learners' settings, and keeps each one that the config leaves out. A change
that would give its weights another meaning is refused: see [changing the features](topics.md#changing-the-features).
"""


def spelled(value):
    if isinstance(value, ByteSize):
        return f'`"{value.human_readable(decimal=value % 2**20 != 0).replace(".0", "")}"`'
    return "" if value in (None, {}, (), PydanticUndefined) else f"`{json.dumps(value, default=str)}`"


def meaning(group, name):
    """Return a setting's docstring. Having pydantic collect them would slow every start."""
    owner = next(kind for kind in group.__mro__ if name in inspect.get_annotations(kind))
    for setting, after in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
        if isinstance(setting, ast.AnnAssign) and setting.target.id == name:
            return " ".join(after.value.value.split())
    raise LookupError(f"{name} has no docstring")


def section(title, group, skip=()):
    rows = [
        f"| `{name}` | {spelled(field.default)} | {field.description or meaning(group, name)} |\n"
        for name, field in group.model_fields.items()
        if not isinstance(field.default, BaseModel) and name not in skip
    ]
    return f"\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"


def reference():
    text = HEAD + section("Top level", Config) + section("`[fields.NAME]`", FieldSettings)
    groups = {
        name: type(field.default) for name, field in Config.model_fields.items() if isinstance(field.default, BaseModel)
    }
    shared = groups.pop("lr")
    assert groups.pop("poly2") is shared
    for name, group in groups.items():
        if name == "fm":
            text += section("`[lr]` and `[poly2]`", shared)
        inherited = [key for key in shared.model_fields if key != "bits"] if issubclass(group, shared) else []
        text += section(f"`[{name}]`", group, inherited) + "\nIt also takes the other settings of `[lr]`.\n" * bool(
            inherited
        )
    return text


if __name__ == "__main__":
    print(reference(), end="")
