"""The command that writes a model out as Parquet."""

import itertools
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from livectr.errors import LivectrError
from livectr_service.cli.file_options import Decimal, Encoding, Missing, Separator, TimeFormat
from livectr_service.cli.options import ConfigFile, StoreFolder, configure


def export(
    out: Annotated[Path, Argument(help="A new folder to write to.")],
    store: StoreFolder = None,
    value: Annotated[list[str] | None, Option(metavar="FIELD=VALUE", help="Describe this value. Repeatable.")] = None,
    data: Annotated[list[Path] | None, Option(metavar="FILE", help="Describe the values in this file.")] = None,
    field: Annotated[list[str] | None, Option(help="Take only this field from the files. Repeatable.")] = None,
    config: ConfigFile = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    time_format: TimeFormat = None,
    missing: Missing = None,
) -> None:
    """Write a store's weights, and the weights and FM embeddings of given values, as Parquet."""
    from livectr.export import write_features, write_weights
    from livectr.settings import field_name
    from livectr_service.files.formats import Files
    from livectr_service.files.reading import Reading
    from livectr_service.files.stored import newest
    from livectr_service.files.values import distinct_values

    if wrong := [pair for pair in value or () if "=" not in pair]:
        raise LivectrError(f"--value takes FIELD=VALUE, and not {wrong[0]!r}.")
    if out.exists() and any(out.iterdir()):
        raise LivectrError(f"{out} is not empty. Export to a new folder.")
    given = [(field_name(name), text) for name, _, text in (pair.partition("=") for pair in value or ())]
    stored = newest(configure(config, store=store).store)
    model = stored.model
    reading = Reading(model.settings, None, encoding, separator, decimal, time_format, missing or (), True)
    values = itertools.chain([given], distinct_values(Files(data or [], reading), model.settings, field or ()))
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:  # A failure leaves no part of an export behind.
        features = write_features(model, values, Path(scratch))
        rows = write_weights(model, str(stored.version), Path(scratch))
        for file in Path(scratch).iterdir():
            file.rename(out / file.name)
    echo(f"Wrote version {stored.version} to {out}: {rows:,} rows of weights, and {features:,} features")
