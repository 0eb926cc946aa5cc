import json
import tomllib
from pathlib import Path

import pytest

from livectr import StoreScorer


@pytest.fixture
def predict(livectr):
    def run(data, *options, code=0):
        result = livectr("predict", "-", "--store", "store", *options, stdin=data.encode(), code=code)
        result.lines = result.out.split("\n")[:-1]
        return result

    return run


def unlabelled(rows):
    return [{name: value for name, value in row.items() if name != "click"} for row in rows]


@pytest.mark.parametrize("model", ["blend", "fm"])
def test_every_form_of_a_row_scores_as_it_does_in_python(train, predict, rows, as_csv, model):
    train(as_csv(rows), "--store", "store")
    scorer, bare = StoreScorer("store", model), unlabelled(rows)
    expected = [scorer.predict_proba_one(row)[True] for row in bare]
    for data in (
        as_csv(rows),
        as_csv(bare),
        as_csv([{"extra": "x", **row, "click": "unknown"} for row in bare]),
        "\n".join(map(json.dumps, bare)),
        "\n".join(json.dumps({"id": 1, "features": row}) for row in bare),
    ):
        assert list(map(float, predict(data, "--model", model).lines)) == expected


def test_fields_declared_in_full_hold_for_files(livectr, train, predict, rows, as_csv):
    declared = {"slot": {"kind": "auto", "serve_as": 1}, "views": {"kind": "bucket", "default": 0}}
    declared["tags"] = {"kind": "category", "split": ","}
    Path("livectr.toml").write_text(
        '[fields]\nslot.serve_as = 1\nviews = {kind = "bucket", default = 0}\ntags = {kind = "category", split = ","}'
    )
    rows = [row | {"tags": f"{i % 3},{i % 5}"} for i, row in enumerate(rows)]
    assert train(as_csv(rows), "--store", "store").lines == train("\n".join(map(json.dumps, rows))).lines
    assert tomllib.loads(livectr("init", "data").out)["fields"].items() >= declared.items()
    scorer = StoreScorer("store")
    expected = [scorer.predict_proba_one(row)[True] for row in unlabelled(rows)]
    for data in (as_csv(rows), "\n".join(map(json.dumps, rows))):
        assert list(map(float, predict(data).lines)) == expected


def test_output_never_shifts(train, predict, rows, as_csv):
    train(as_csv(rows), "--store", "store")
    table = predict("site,price\nespn,700\n\nespn\nespn,dear\n,\nespn,700\n")
    p = table.lines[0]
    assert table.lines == [p, "", "nan", "nan", "", p]
    assert "line 5: price" in table.err
    assert "the file lacks: 'seen', 'views', 'slot'" in table.err
    good = '{"site": "espn", "price": 700}'
    assert predict(f'{good}\n\n{{"site"\n{{"price": "dear"}}\n[1]\n{good}').lines == [p, "", "nan", "nan", "nan", p]


def test_a_file_without_a_header_may_lack_its_label(train, predict, rows, as_csv):
    train(as_csv(rows, header=False), "--store", "store")
    labelled = predict(as_csv(rows, header=False)).lines
    assert len(labelled) == 600
    assert predict(as_csv(unlabelled(rows), header=False)).lines == labelled
    assert "had 6" in predict("1,2\n", code=2).err


def test_nested_requests_are_scored(train, predict):
    requests = [{"imp": [{"banner": {"w": 300 + 20 * (i % 2)}}], "site": {"cat": ["a", "b"]}} for i in range(60)]
    train("\n".join(json.dumps({"label": i % 2, "features": r}) for i, r in enumerate(requests)), "--store", "store")
    low, high = (float(predict(json.dumps(request, indent=4)).out) for request in requests[:2])
    assert low < 0.3 < 0.7 < high


def test_the_wrong_store_or_file_is_refused(train, predict, rows, as_csv):
    assert "holds no model" in predict("a\nb\n", code=2).err
    assert not Path("store").exists()
    train(as_csv(rows), "--store", "store")
    assert "none of the model's fields" in predict("a,b\nx,z\n", code=2).err
