"""The options of the commands that read files."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _reading(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Where a file is ambiguous")


Paths = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="CSV, TSV, JSON Lines, Parquet, libsvm or libffm, or - for standard input."),
]
Label = Annotated[str | None, Option(metavar="COL", help="The label's column, by name or by position from 1.")]
Encoding = Annotated[str | None, _reading("The text's encoding, if not Unicode: cp1252, shift_jis.", "NAME")]
Separator = Annotated[str | None, _reading("The character between cells.", "CHAR")]
Decimal = Annotated[str | None, _reading("The decimal mark: a point or a comma.", "CHAR")]
TimeFormat = Annotated[str | None, _reading("How times are spelled, such as '%d/%m/%Y %H:%M'.", "FORMAT")]
Missing = Annotated[list[str] | None, _reading("A cell that means no value. Repeat for several.", "TEXT")]
