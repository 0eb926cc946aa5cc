"""How to read files, where they cannot say so themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from livectr.settings import FieldSettings, Kind, ModelSettings, field_name
from livectr_service.files.notes import Notes

LABELS = ("label", "click", "clicked", "clk", "is_click", "y")


@dataclass(frozen=True)
class Reading:
    """The settings that hold for the files, and the command line's options. None means to find out."""

    settings: ModelSettings = field(default_factory=ModelSettings)
    label: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    time_format: str | None = None
    missing: Sequence[str] = ()
    scoring: bool = False
    """Whether the settings are those of a trained model."""
    notes: Notes = field(default_factory=Notes)

    def key(self, role: str) -> str:
        """Return the name of an event's label, weight or features."""
        return field_name(getattr(self.settings.keys, role))


def kind_of(name: str, fields: Mapping[str, Kind | FieldSettings]) -> Kind | None:
    """Return the kind declared for a field, or for the nearest one that it is nested in."""
    while name not in fields and "." in name:
        name = name.rpartition(".")[0]
    how = fields.get(name)
    return how.kind if isinstance(how, FieldSettings) else how
