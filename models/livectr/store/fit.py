"""Which settings a stored model can carry on with."""

from pydantic import ValidationError

from livectr.errors import LivectrError
from livectr.settings import ModelSettings, explain_invalid

_OF_THE_STREAM = {"keys", "types", "serve", "negative_rate"}
_SHAPING = ("bits", "k", "max_fields", "optimiser")


def fit(wanted: ModelSettings, stored: ModelSettings) -> ModelSettings:
    """Return `wanted`, with the stored value of each setting about the weights that it leaves out.

    Refuse a change that would give the stored weights another meaning.
    """
    merged = stored.model_dump(exclude=_OF_THE_STREAM)
    if len(stored.models) == 1 and "models" not in wanted.model_fields_set:  # As trained alone, so it is served.
        merged["serve"] = stored.serve
    for name, value in wanted.model_dump(exclude_unset=True).items():
        merged[name] = merged.get(name, {}) | value if isinstance(value, dict) else value
    try:
        settings = ModelSettings.model_validate(merged)
    except ValidationError as error:
        raise LivectrError(f"The config does not fit the store: {explain_invalid(error)}") from None

    changes = [
        (f"{name}.{key}", old, new)
        for name in settings.models
        if name in stored.models
        for (key, old), (_, new) in zip(getattr(stored, name), getattr(settings, name), strict=True)
        if key in _SHAPING and old != new
    ]
    before = {name: field.kind for name, field in stored.declared.items()}
    for name, field in settings.declared.items():
        old = before.get(name, field.kind)
        if old != field.kind and "ignore" not in (old, field.kind):
            changes.append((f"fields.{name}", old, field.kind))
    if changes:
        listed = "; ".join(f"{name} is {old} in the store and {new} in the config" for name, old, new in changes)
        raise LivectrError(f"The config does not fit the store: {listed}. Change it back, or start a new store.")
    return settings
