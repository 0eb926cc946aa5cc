"""A learner and two replicas that share only Kafka and a bucket, through every failure in turn."""

import signal
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from livectr_service.learner.ledger import Status
from tests.scale.seaweed import SECRET
from tests.service.learned import PROBE, assert_holds, events, probability, unbroken


@contextmanager
def predicting(replicas):
    """Ask the replicas all along. Any failure fails the test, as do two answers for one version."""
    answers, stop = defaultdict(dict), threading.Event()

    def ask():
        while not stop.wait(0.02):
            for replica in replicas:
                reply = replica.post("/v1/predict", {"features": PROBE})
                answers[reply["version"]].setdefault(reply["probability"], set()).add(replica)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield
        finally:
            stop.set()
        asking.result()
    assert all(len(given) == 1 for given in answers.values())
    assert any(len(askers) == len(replicas) for given in answers.values() for askers in given.values())


class Deployment:
    def __init__(self, livectr, kafka):
        self.livectr, self.store, self.sent, self.learners = livectr, livectr.store, [], []
        self._produce = partial(kafka.produce, livectr.use_kafka(kafka))
        self.replicas = [livectr.start("serve") for _ in range(2)]

    def start_learner(self, checkpoint_seconds=0.5):
        """Start one in an empty folder, as on another machine."""
        folder = self.livectr.folder / f"machine-{len(self.learners)}"
        learner = self.livectr.start("learn", local_folder=folder, snapshots__checkpoint_seconds=checkpoint_seconds)
        self.learners.append(learner)
        learner.says("Learning lr")
        return learner

    def send(self):
        self._produce(batch := events(len(self.sent), len(self.sent) + 500))
        self.sent += batch

    def assert_served(self):
        for replica in self.replicas:
            replica.reports(events_learned=len(self.sent))
        expected = probability(unbroken(self.store, self.sent))
        assert [replica.predict(PROBE) for replica in self.replicas] == [expected] * len(self.replicas)

    def checkpointed(self):
        return sum(self.livectr.ledger().position.offsets.values())


@pytest.fixture
def deployment(livectr, kafka):
    return Deployment(livectr, kafka)


def test_a_killed_learner_a_frozen_learner_and_a_restarted_store_lose_and_repeat_nothing(deployment, seaweed):
    store, send = deployment.store, deployment.send
    killed = deployment.start_learner(checkpoint_seconds=3600)
    send()
    deployment.assert_served()

    with predicting(list(deployment.replicas)):
        send()
        deployment.assert_served()
        assert deployment.checkpointed() < len(deployment.sent)
        killed.kill()
        send()
        frozen = deployment.start_learner()
        deployment.assert_served()

        send()
        frozen.signal_group(signal.SIGSTOP)
        successor = deployment.start_learner()
        send()
        deployment.assert_served()
        epoch = store.files()[-1][0].epoch
        older = {file for file in store.files() if file[0].epoch < epoch}
        frozen.signal_group(signal.SIGCONT)
        assert frozen.wait() == 2
        assert "Another learner has taken over" in frozen.output
        assert store.files()[-1][0].epoch == epoch
        # At most the update and the checkpoint that were under way can land.
        assert len({file for file in store.files() if file[0].epoch < epoch} - older) <= 2

        seaweed.process.send_signal(signal.SIGSTOP)  # Requests to it now hang, and those to the replicas must not.
        send()
        deployment.replicas[0].reports(lambda report: report["age_seconds"] > 5)
        seaweed.stop()
        successor.says("Cannot write the update")
        send()
        late = deployment.livectr.start("serve")
        assert late.api.get("/readyz").status_code == 503
        assert late.api.post("/v1/predict", json={"features": PROBE}).status_code == 503
        for replica in deployment.replicas:
            replica.reports(lambda report: "cannot be reached" in (report["problem"] or ""))
            assert replica.get("/readyz")["status"] == "ready"
        seaweed.start()
        deployment.replicas.append(late)
        deployment.assert_served()

    assert successor.stop() == 0
    assert_holds(store, unbroken(store, deployment.sent))
    assert Status.read(store).state == "stopped"
    for process in deployment.learners + deployment.replicas:
        assert "Traceback" not in process.output
        assert SECRET not in process.output


def test_a_running_learner_rolls_back_and_is_not_ousted(deployment):
    learner, store = deployment.start_learner(), deployment.store
    deployment.send()
    deployment.assert_served()
    deployment.replicas[0].reports(lambda report: report["learner"]["state"] == "learning")
    first = store.versions("checkpoint")[0]

    deployment.livectr.call("snapshots", "rollback", first)
    for replica in deployment.replicas:
        replica.reports(events_learned=0, events_skipped=500)
    deployment.send()
    deployment.replicas[0].reports(events_learned=500)
    assert "Rolled back" in learner.output
    assert learner.stop() == 0
