"""The `livectr` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys

import typer

from livectr.errors import LivectrError
from livectr_service.cli import dead_letters, export, files, service, snapshots, traffic, train

app = typer.Typer(
    help="Learn click probability from a live event stream, and serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (service.demo, service.run, service.learn, service.serve, traffic.simulate):
    app.command()(command)
for file_command in (train.train, files.predict, files.init, files.send, export.export):
    app.command()(file_command)
app.command()(dead_letters.dead_letters)
app.add_typer(snapshots.app, name="snapshots")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and nothing here gains from them.
    try:
        app()
    except (LivectrError, OSError) as error:
        typer.secho(f"Error: {error}", err=True, fg="red")
        sys.exit(2)
