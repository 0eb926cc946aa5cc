"""Which fields an event or a request has.

They are read off its encoded features, so an ignored field is never present and one with a default always is.
"""

from collections.abc import Iterator, Mapping, Sequence, Set

from livectr.features.encoder import Record
from livectr.features.names import field_key
from livectr.settings import ModelSettings
from livectr_service.watch.names import Names, readings

MAX_FIELDS = 200


class Fields:
    def __init__(self, settings: ModelSettings) -> None:
        self.names, self._declared = Names(MAX_FIELDS), list(settings.fields)
        # Every prediction has these, whatever the events have.
        self._forced = {field_hash(name) for name, how in settings.declared.items() if how.serve_as is not None}

    def present(self, keys: Set[int], documents: Sequence[Record], learners: Mapping[int, str] = {}) -> list[str]:
        """Name the fields of the features that some JSON was encoded as.

        A worker is given the `learners` names. Once those have no room left it adds none of its own, since a field
        that the learner does not count would look absent from events.
        """
        fields = {key >> 32 for key in keys} - self._forced
        if len(learners) >= MAX_FIELDS:
            return [learners[field] for field in fields & learners.keys()]
        self.names.note(fields - learners.keys(), self._spellings(documents))
        return [name for field in fields if (name := learners.get(field) or self.names.of.get(field))]

    def _spellings(self, documents: Sequence[Record]) -> Iterator[tuple[int, str]]:
        for name in {*self._declared, *(name for document in documents for name, _ in readings(document))}:
            yield field_hash(name), name


def field_hash(name: str) -> int:
    return field_key(name) >> 32
