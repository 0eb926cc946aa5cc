"""Processes that are killed, and a disk that fills."""

import random
import resource
import signal
import sys
import time

import psutil
import pytest

from tests.service.learned import PROBE, assert_holds, events, probability, unbroken
from tests.service.running import LIVECTR, alive, until

DIES_AT = """
import os, sys
from livectr_service.cli import main

event, name, left = sys.argv.pop(1), sys.argv.pop(1), int(sys.argv.pop(1))

def hook(seen, arguments):
    global left
    if seen == event and str(arguments[0]).endswith(name) and (left := left - 1) == 0:
        os.kill(os.getpid(), 9)

sys.addaudithook(hook)
main()
"""
"""`livectr`, killed just before the n-th time that it renames or removes a file of some kind."""


class Feed:
    """Appends the next few events each time that it is called."""

    def __init__(self, sink):
        self._sink, self.sent = sink, 0

    def __call__(self):
        self._sink.append(events(self.sent, self.sent + 100))
        self.sent += 100


def test_random_kills_leave_the_weights_of_an_unbroken_run(livectr, source):
    service, chance = livectr.start("run"), random.Random(source)
    with livectr.sink() as sink:
        feed = Feed(sink)
        for _ in range(3):
            feed()
            service.reports(events_learned=feed.sent)
            for _ in range(chance.randrange(1, 30)):
                feed()
                time.sleep(chance.uniform(0, 0.02))
            service.learner().kill()
        feed()
    service.reports(events_learned=feed.sent)
    model = unbroken(livectr.store, events(0, feed.sent))
    assert service.predict(PROBE) == probability(model)
    assert service.output.count("The learner ended with status -9") == 3
    assert service.stop() == 0
    assert_holds(livectr.store, model)


def test_kills_while_a_snapshot_is_written_or_cleaned_up_lose_nothing(livectr):
    moments = [
        ("os.rename", "checkpoint.safetensors.partial", 1),
        ("os.rename", "update.safetensors.partial", 3),
        ("os.rename", "checkpoint.safetensors.partial", 2),
        ("os.remove", "update.safetensors", 2),
        ("os.remove", "checkpoint.safetensors", 1),
    ]
    with livectr.sink() as sink:
        feed = Feed(sink)
        for moment in moments:
            learner = livectr.start(*moment, "learn", program=(sys.executable, "-c", DIES_AT), log__keep_bytes=0)
            until(lambda learner=learner: feed() or not alive(psutil.Process(learner.pid)))
            assert learner.wait() == -signal.SIGKILL
        feed()
    service = livectr.start("run")
    service.reports(events_learned=feed.sent, events_missed=0)
    assert service.stop() == 0
    assert_holds(livectr.store, unbroken(livectr.store, events(0, feed.sent)))
    assert not list(livectr.store.folder.rglob("*.partial"))
    assert livectr.ledger().damaged_snapshots == 0


def test_workers_keep_their_model_until_the_replay_has_caught_up(livectr):
    livectr.settings["snapshots__checkpoint_seconds"] = 600
    learner, api = livectr.start("learn"), livectr.start("serve")
    learner.until(lambda: livectr.store.files() and livectr.ledger().position.offsets)
    api.send(events(0, 35_000))
    served = api.reports(events_learned=35_000)
    learner.kill()
    later = api.reports(lambda report: report["age_seconds"] > served["age_seconds"], version=served["version"])
    assert api.metrics()["livectr_model_age_seconds"] >= later["age_seconds"]

    livectr.start("learn").says("Continuing from version .* with 0 events")
    api.reports(lambda report: report["version"] != served["version"])
    replayed = [version for version, _ in livectr.store.files() if version.epoch > int(served["version"].split("-")[0])]
    with livectr.store.read(replayed[0], "checkpoint") as first:
        assert first.header.events_learned == 35_000


def test_sigterm_finishes_the_request_in_hand_and_leaves_a_checkpoint(livectr):
    service = livectr.start("run", snapshots__checkpoint_seconds=600)
    service.send(events(0, 100))
    service.reports(events_learned=100)

    def body():
        yield events(100, 101)[0]
        service.get("/healthz")
        psutil.Process(service.pid).terminate()
        service.says("Stopped with 100 events")
        yield b"\n" + events(101, 102)[0]

    assert service.api.post("/v1/events", content=body()).json() == {"accepted": 2}
    assert service.wait() == 0
    assert_holds(livectr.store, unbroken(livectr.store, events(0, 100)))
    livectr.start("run").reports(events_learned=102)


def test_a_killed_supervisor_leaves_no_orphans(livectr):
    service = livectr.start("run", "--workers", 2, snapshots__checkpoint_seconds=600)
    service.send(events(0, 100))
    service.reports(events_learned=100)
    children = service.children()
    service.kill()
    until(lambda: not any(map(alive, children)))
    assert_holds(livectr.store, unbroken(livectr.store, events(0, 100)))


def test_a_hangup_does_not_stop_a_service_under_nohup(livectr):
    service = livectr.start("run", program=("nohup", *LIVECTR))
    service.reports(lambda report: report["version"] != "0-0")
    for process in (psutil.Process(service.pid), *service.children()):
        process.send_signal(signal.SIGHUP)
    for count in (1, 2, 3):
        service.send(events(count - 1, count))
        service.reports(events_learned=count)
    assert "Stopped" not in service.output


def test_a_second_learner_is_refused(livectr):
    first = livectr.start("run")
    first.learner()
    for second in [livectr.start("run"), livectr.start("learn")]:
        assert second.wait() == 2
        assert "Another learner is running" in second.output
    first.send(events(0, 10))
    first.reports(events_learned=10)


def test_a_learner_that_cannot_go_on_leaves_the_api_serving(livectr):
    settled = "from livectr_service import cli, supervisor; supervisor._SETTLED_SECONDS = 0; cli.main()"
    service = livectr.start("run", program=(sys.executable, "-c", settled))
    service.send(events(0, 100))
    service.reports(events_learned=100)
    service.until(lambda: sum(livectr.ledger().position.offsets.values()) == 100)
    before = service.predict(PROBE)
    (junk := livectr.folder / "junk").write_bytes(b"no database" * 1000)
    for path in livectr.store.folder.glob("events.sqlite-*"):
        path.unlink()
    junk.replace(livectr.store.folder / "events.sqlite")
    service.says(r"(?s)move it away.*The learner ended")
    assert service.predict(PROBE) == before
    (livectr.store.folder / "events.sqlite").unlink()
    service.send(events(100, 200))
    service.reports(events_learned=200)


def set_room(processes, room):
    """A write past this size fails, as on a full disk."""
    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))


def test_a_full_disk_is_reported_and_loses_nothing(livectr):
    service = livectr.start("run")
    service.send(events(0, 100))
    service.reports(events_learned=100)
    before, writers = service.predict(PROBE), [service.learner(), *service.workers()]
    set_room(writers, 4096)
    assert service.api.post("/v1/events", content=events(100, 101)[0]).status_code == 503
    livectr.append(events(100, 200))
    service.reports(lambda report: "cannot write" in str(report["learner"]["problem"]), events_learned=100)
    assert service.metrics()["livectr_snapshot_failures_total"] > 0
    assert service.predict(PROBE) == before

    set_room(writers, resource.RLIM_INFINITY)
    service.reports(lambda report: not report["learner"]["problem"], events_learned=200)
    assert service.predict(PROBE) == probability(unbroken(livectr.store, events(0, 200)))

    set_room(writers, 4096)
    livectr.append(events(200, 300))
    service.reports(lambda report: report["learner"]["problem"])
    assert service.stop() != 0
    again = livectr.start("run")
    again.reports(events_learned=300)
    assert again.stop() == 0
    assert_holds(livectr.store, unbroken(livectr.store, events(0, 300)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_starting_is_clean(livectr, number):
    service = livectr.start("run", "--workers", 2)
    service.until(lambda: len(service.children()) > 1)
    service.signal_group(number)
    assert service.wait() == 0
    assert "Traceback" not in service.output
    assert not list(livectr.temporary.iterdir())
