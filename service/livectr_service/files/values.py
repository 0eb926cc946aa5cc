"""The distinct values of fields in files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import pyarrow.compute as pc

from livectr.errors import LivectrError
from livectr.settings import ModelSettings, field_name
from livectr_service.files.formats.batch import MANY, Batch
from livectr_service.files.formats.table import Table
from livectr_service.files.notes import listed
from livectr_service.files.reading import kind_of


def distinct_values(
    batches: Iterable[Batch], settings: ModelSettings, fields: Sequence[str]
) -> Iterator[list[tuple[str, str]]]:
    """Yield each (field, value) once, for the given fields or else for all that are not ignored."""
    wanted, seen = set(map(field_name, fields)), defaultdict[str, set[str]](set)
    for batch in batches:
        columns = batch.tidied(settings) if isinstance(batch, Table) else batch.columns().features
        for name, column in columns.items():
            if name in wanted if wanted else kind_of(name, settings.fields) != "ignore":
                values = pc.unique(pc.list_flatten(pc.split_pattern(column, MANY))).to_pylist()
                yield [(name, value) for value in values if value not in seen[name]]
                seen[name].update(values)
    if lacking := wanted - seen.keys():
        raise LivectrError(f"--field: the files have no column {listed(sorted(lacking))}.")
