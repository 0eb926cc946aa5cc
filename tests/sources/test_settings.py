import sys

import pytest
from pydantic import ValidationError

from livectr.errors import LivectrError
from livectr_service.sources.settings import KafkaSettings, LogSettings

LOGIN = {"sasl_mechanism": "PLAIN", "username": "learner", "password": "hunter2"}


def test_the_dead_letter_topic_follows_the_topic():
    assert KafkaSettings(servers="a:1, [::1]:2,b", topic="ads").dead_letter_topic == "ads.dead-letters"


def test_defaults_may_be_written_out():
    assert KafkaSettings(**KafkaSettings().model_dump()) == KafkaSettings()


def test_a_client_that_is_not_installed_says_how_to_get_it(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    store.kafka = KafkaSettings(servers="127.0.0.1:9092", client="confluent")
    with pytest.raises(LivectrError, match=r'pip install "\.\[confluent\]"'):
        store.source()


def test_sizes_take_units():
    assert LogSettings(keep_bytes="2MiB").keep_bytes == 2**21


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"servers": None, "topic": "ads"}, "topic would be ignored without servers"),
        (LOGIN, "username, password would be ignored without security_protocol SASL"),
        ({"security_protocol": "SASL_SSL", "password": "hunter2"}, "needs sasl_mechanism, username"),
        ({"security_protocol": "SASL_PLAINTEXT", "ca_file": "ca.pem", **LOGIN}, "ca_file would be ignored"),
        ({"security_protocol": "SSL", "key_password": "hunter2"}, "key_password would be ignored without cert_file"),
        ({"dead_letter_topic": "clicks"}, "must differ from topic"),
        ({"click_topic": "clicks"}, "click_topic must differ"),
        ({"click_topic": "taps", "dead_letter_topic": "taps"}, "dead_letter_topic must differ"),
        ({"topic": "ad clicks"}, "topic"),
        ({"servers": "learner:hunter2@127.0.0.1:9092"}, "servers"),
        ({"pasword": "hunter2"}, "pasword"),
    ],
)
def test_a_mistake_is_named_without_showing_secrets(settings, complaint):
    with pytest.raises(ValidationError, match=complaint) as error:
        KafkaSettings(**{"servers": "127.0.0.1:9092", **settings})
    assert "hunter2" not in str(error.value)
