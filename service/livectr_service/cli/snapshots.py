"""The commands that look after a store."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, echo

from livectr.errors import DamagedError, LivectrError
from livectr_service.cli.options import ConfigFile, StoreFolder, configure

if TYPE_CHECKING:
    from livectr.store.folder import Store

app = Typer(help="List, verify and roll back a store's snapshots.", no_args_is_help=True)


def _open(config: Path | None, location: str | None) -> "Store":
    from livectr.store.folder import Store

    store = Store(configure(config, store=location).store)
    if not store.files():
        raise LivectrError(f"{store} holds no snapshots.")
    return store


@app.command("list")
def list_checkpoints(config: ConfigFile = None, store: StoreFolder = None) -> None:
    """List the checkpoints, which are the versions that can be rolled back to."""
    from livectr_service.learner.ledger import Ledger

    opened = _open(config, store)
    echo(f"{'version':<20} {'time (UTC)':<19} {'events learned':>16} {'recent log loss':>15} {'MB':>7}")
    for version in opened.versions("checkpoint"):
        try:
            size = opened.size(version, "checkpoint")
            with opened.read(version, "checkpoint") as snapshot:
                header = snapshot.header
        except DamagedError:
            echo(f"{version!s:<20} damaged")
        except FileNotFoundError:  # The learner has just cleaned it up.
            continue
        else:
            time = datetime.fromtimestamp(Ledger.of(header).time or version.epoch, UTC)
            loss = header.recent[header.settings["serve"]]["log_loss"]
            figures = f"{header.events_learned:>16,} {'' if loss is None else f'{loss:.4f}':>15} {size / 1e6:>7.1f}"
            echo(f"{version!s:<20} {time:%Y-%m-%d %H:%M:%S} {figures}")


@app.command()
def verify(config: ConfigFile = None, store: StoreFolder = None) -> None:
    """Read every snapshot, and check its checksums."""
    opened, sound, damaged = _open(config, store), 0, 0
    for version, kind in opened.files():
        try:
            opened.verify(version, kind)
            sound += 1
        except DamagedError as error:
            echo(error)
            damaged += 1
        except FileNotFoundError:
            continue
    echo(f"{sound} sound, {damaged} damaged")
    raise Exit(1 if damaged else 0)


@app.command()
def rollback(
    version: Annotated[str, Argument(help="A version from `livectr snapshots list`.")],
    replay: Annotated[bool, Option("--replay", help="Learn the events since again, and do not skip them.")] = False,
    config: ConfigFile = None,
    store: StoreFolder = None,
) -> None:
    """Return the learner and every API worker to a kept version, while they run or not."""
    from livectr_service.learner.rollback import roll_back

    opened = _open(config, store)
    if not (kept := {str(kept): kept for kept in opened.versions("checkpoint")}.get(version)):
        raise LivectrError(f"{opened} has no checkpoint {version}. `livectr snapshots list` shows those it has.")
    roll_back(opened, kept, replay=replay)
    fate = "replayed. Any that the source has dropped count as events_missed" if replay else "skipped"
    echo(f"Rolled back to {version}. The events since are {fate}.")
