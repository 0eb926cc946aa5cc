import pytest

from livectr.explain import MAX_PAIRS, explain
from tests.library.helpers import event, learn, small, text


def test_values_are_named_as_the_user_wrote_them():
    model = small("lr", fields={"at": "time", "secret": "ignore"})
    features = b'{" Ad":{"ID":12345678901234567890123},"tags":["a","a",true],"at":"2024-01-01","secret":1,"x":null}'
    learn(model, [b'{"label":1,"features":%b}' % features])
    parts = explain(model, features)
    named = {("ad.id", "12345678901234567890123"), ("tags", "a"), ("tags", "true"), ("at", "2024-01-01")}
    assert {(one.field, one.value) for one in parts.features} == named
    assert parts.pairs == []


@pytest.mark.parametrize("name", ["poly2", "fm", "ffm", "blend"])
def test_the_pair_that_matters_comes_first(name):
    model = small(name)
    learn(model, [event(i % 2 != i // 2 % 2, {"a": i % 2, "b": i // 2 % 2, "c": i % 7}) for i in range(2000)])
    top = explain(model, text({"a": 1, "b": 1, "c": 1})).pairs[0]
    assert (top.fields, top.values) == (("a", "b"), ("1", "1"))
    assert top.contribution < -1


def test_pairs_beyond_the_limit_go_to_the_rest():
    model, features = small("poly2"), {"tags": list(range(60))}
    learn(model, [event(1, features)] * 5)
    parts = explain(model, text(features))
    assert len(parts.pairs) == MAX_PAIRS
    assert parts.rest > 0.01
    assert parts.bias + sum(one.contribution for one in parts.features + parts.pairs) + parts.rest == pytest.approx(
        parts.logit
    )
