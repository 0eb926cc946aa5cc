"""Labelled files as a source of encoded batches."""

from collections.abc import Iterable, Iterator

from livectr.errors import LivectrError
from livectr_service.files.backtest.order import OrderCheck
from livectr_service.files.encoding import BadRows, Encoded, encode
from livectr_service.files.formats.batch import Batch, Encoders
from livectr_service.files.formats.table import Table
from livectr_service.files.inference.clock import find_clock
from livectr_service.files.inference.label import find_column
from livectr_service.files.inference.plan import envelope_of, make_plan
from livectr_service.files.inference.sample import take_sample
from livectr_service.files.notes import listed
from livectr_service.files.reading import Reading, kind_of

_PROBES, _FIRST_PROBES = 2, 500


class LabelledSource:
    """Plans from the first rows, then encodes them all, and notes what would make the figures mislead."""

    def __init__(
        self,
        batches: Iterable[Batch],
        reading: Reading,
        baseline: str | None,
        by: str | None,
        time: str | None,
        raw: bool = False,
    ) -> None:
        sample, self._batches = take_sample(batches)
        names = list(sample.columns.outer | sample.columns.features)
        self.baseline = baseline and find_column(names, baseline, "--baseline")
        self.by = by and find_column(names, by, "--by")
        withheld = envelope_of(reading) if raw and sample.flat else {}
        self.plan = make_plan(sample, reading, withheld | ({self.baseline: "the baseline"} if self.baseline else {}))
        self.clock = find_clock(sample.columns, time and find_column(names, time, "--time"))
        if time and not self.clock:
            raise LivectrError(f"--time: {time!r} does not hold times. Give their spelling with --time-format.")
        self.flat, self.bad_rows, self._reading = sample.flat, BadRows(reading.notes), reading
        self._encoders, self._order = Encoders(self.plan.settings, labelled=True), OrderCheck()

    def __iter__(self) -> Iterator[Encoded]:
        for encoded in encode(map(self._probe, self._batches), self._encoders, self.bad_rows):
            self._order.add_labels(encoded.targets[:, 0])
            yield encoded
        for warning in self._order.warnings(self.clock.name if self.clock else ""):
            self._reading.notes.add(warning)

    def _probe(self, batch: Batch) -> Batch:
        """Look at a few rows, for their times and for fields that the first rows did not have."""
        step = len(batch.lines) // (_FIRST_PROBES if batch.lines[0] < 100 else _PROBES) + 1
        rows, settings = slice(None, None, step), self.plan.settings
        roles = settings.keys.label, self._reading.key("weight")
        if late := [
            n
            for n in (batch.flat_names(rows) if self.flat else ())
            if not kind_of(n, settings.fields) and n not in roles
        ]:
            self._reading.notes.add(f"Not learned, as the first rows lack them: {listed(late)}. Declare them.")
            if isinstance(batch, Table):
                batch.cells = {name: cells for name, cells in batch.cells.items() if name not in late} or batch.cells
        if self.clock and (times := batch.columns(rows, self.clock.name).find(self.clock.name)) is not None:
            self._order.add_times(self.clock.read(times), lambda probe: batch.place(probe * step))
        return batch
