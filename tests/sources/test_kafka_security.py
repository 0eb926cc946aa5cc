"""Logins, certificates and permissions."""

import logging

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from livectr.errors import LivectrError
from livectr_service.sources.base import DeadLetter, UnavailableError
from tests.sources.reading import drain, events, filed_letters, read, read_until, wait_for

pytestmark = pytest.mark.usefixtures("client")


def login(kafka, topic, **changes):
    settings = {"servers": kafka.secure_servers, "security_protocol": "SASL_SSL", "ca_file": kafka.cert_file}
    user = {"sasl_mechanism": "SCRAM-SHA-512", "username": kafka.username, "password": kafka.password}
    return {"topic": topic} | settings | user | changes


def certificate(kafka, topic, **changes):
    settings = {"servers": kafka.tls_servers, "security_protocol": "SSL", "ca_file": kafka.cert_file}
    client = {"cert_file": kafka.cert_file, "key_file": kafka.key_file, "key_password": kafka.key_password}
    return {"topic": topic} | settings | client | changes


@pytest.fixture
def short_waits(monkeypatch):
    """A refusal is reported once the request has timed out."""
    monkeypatch.setattr("livectr_service.sources.kafka.client.Cluster.request_ms", 1500)


def allow_only_describing(kafka, resource_type, name, user=None):
    resource = ResourcePattern(resource_type, name)
    with kafka.admin() as admin:
        admin.create_acls(
            [ACL(f"User:{user or kafka.username}", "*", ACLOperation.DESCRIBE, ACLPermissionType.ALLOW, resource)]
        )


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_login_over_tls_works_and_is_never_logged(kafka, store, topic, caplog, mechanism):
    caplog.set_level(logging.DEBUG)
    store.use(**login(kafka, topic, sasl_mechanism=mechanism))
    store.sink().append(events(0, 3))
    assert drain(store.source(), 3) == events(0, 3)
    assert "Reading the Kafka topic" in caplog.text
    assert kafka.password not in caplog.text


def test_a_client_certificate_works(kafka, store, topic):
    store.use(**certificate(kafka, topic))
    store.sink().append(events(0, 3))
    assert read(store.source(), 3) == events(0, 3)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"password": "hunter2"}, "to accept the username, password"), ({"ca_file": None}, "certificate verify failed")],
)
@pytest.mark.usefixtures("short_waits")
def test_a_refused_connection_names_its_cause(kafka, store, topic, caplog, changes, cause):
    caplog.set_level(logging.DEBUG)
    store.use(**login(kafka, topic, **changes))
    source = store.source()
    with pytest.raises(UnavailableError, match=cause) as error:
        store.sink().append(events(0, 1))
    wait_for(source, cause)
    assert store.kafka.password.get_secret_value() not in caplog.text + str(error.value)


@pytest.mark.usefixtures("short_waits")
def test_a_missing_client_certificate_is_named_as_a_tls_failure(kafka, store, topic):
    store.use(**certificate(kafka, topic, cert_file=None, key_file=None, key_password=None))
    wait_for(store.source(), "a TLS connection")


@pytest.mark.parametrize("changes", [{"key_password": "hunter2"}, {"key_password": None}, {"ca_file": "missing.pem"}])
def test_files_that_cannot_be_loaded_are_refused_at_start(kafka, store, changes):
    store.use(**certificate(kafka, "clicks", **changes))
    with pytest.raises(LivectrError, match=next(iter(changes))) as error:
        store.source()
    assert "hunter2" not in str(error.value)


def test_a_topic_that_may_not_be_read_is_reported_once(kafka, store, topic, caplog):
    allow_only_describing(kafka, ResourceType.TOPIC, topic)
    store.use(**login(kafka, topic))
    source = store.source()
    wait_for(source, "permission")
    assert source.read(2) == []
    assert caplog.text.count("Waiting for permission") == 1


def test_reading_goes_on_without_permission_to_commit_or_write_dead_letters(kafka, store, topic, caplog):
    allow_only_describing(kafka, ResourceType.TOPIC, f"{topic}.dead-letters")
    allow_only_describing(kafka, ResourceType.GROUP, topic, user="another")
    kafka.create_topic(name=f"{topic}.dead-letters")
    store.use(**login(kafka, topic, group=topic))
    source = store.source()
    kafka.produce(topic, [b"\xff"])
    letters = [DeadLetter(f"{topic}:0:0", "malformed", "", value) for value in read(source, 1)]
    source.set_aside(letters)
    source.set_aside(letters)
    assert filed_letters(store.folder) == letters * 2
    assert caplog.text.count("cannot be written. Waiting for permission") == 1
    source.checkpointed(source.position(), source.position())
    read_until(source, lambda _: "Could not commit" in caplog.text)
    kafka.produce(topic, events(0, 2))
    assert drain(source, 2) == events(0, 2)
