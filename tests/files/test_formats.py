import csv
import gzip
import io
import json
import random
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from livectr.errors import LivectrError
from livectr_service.files.backtest.source import LabelledSource
from livectr_service.files.formats import Files, text
from livectr_service.files.reading import Reading


def parquet(rows):
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), out)
    return out.getvalue()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def nested(rows):
    return [{"click": row["click"], "features": {k: v for k, v in row.items() if k != "click"}} for row in rows]


def changed(rows, name, spell):
    return [row | {name: spell(row[name])} for row in rows]


def dated(rows, spelling):
    return changed(rows, "seen", lambda seen: datetime.fromisoformat(seen).strftime(spelling))


def german(price):
    return f"{price:,}".translate(str.maketrans(",.", ".,"))


VARIANTS = {
    "tabs": lambda rows, csv_: csv_(rows, delimiter="\t"),
    "pipes": lambda rows, csv_: csv_(rows, delimiter="|"),
    "decimal commas": lambda rows, csv_: csv_(changed(rows, "price", german), delimiter=";"),
    "quoted decimal commas": lambda rows, csv_: csv_(changed(rows, "price", german)),
    "thousands": lambda rows, csv_: csv_(changed(rows, "price", "{:,}".format)),
    "all quoted": lambda rows, csv_: csv_(rows, quoting=csv.QUOTE_ALL),
    "padded": lambda rows, csv_: csv_(rows).replace(",", " , "),
    "byte order mark": lambda rows, csv_: csv_(rows).encode("utf-8-sig"),
    "utf-16": lambda rows, csv_: csv_(rows).encode("utf-16"),
    "crlf": lambda rows, csv_: csv_(rows).replace("\n", "\r\n"),
    "cr": lambda rows, csv_: csv_(rows).replace("\n", "\r").rstrip(),
    "header case": lambda rows, csv_: csv_([{k.upper(): v for k, v in row.items()} for row in rows]),
    "titles": lambda rows, csv_: "Clicks, March\nExported today,,,,,\n\n" + csv_(rows),
    "blank rows": lambda rows, csv_: csv_(rows).replace("\n", "\n\n,,,,,\n \n", 5),
    "NA": lambda rows, csv_: csv_(changed(rows, "views", lambda views: "NA" if views is None else views)),
    "NULL": lambda rows, csv_: csv_(changed(rows, "views", lambda views: "NULL" if views is None else views)),
    "floats for integers": lambda rows, csv_: csv_(changed(rows, "slot", float)),
    "true and false": lambda rows, csv_: csv_(changed(rows, "click", bool)),
    "minus one": lambda rows, csv_: csv_(changed(rows, "click", lambda click: 2 * click - 1)),
    "day first": lambda rows, csv_: csv_(dated(rows, "%d/%m/%Y %H:%M")),
    "month first": lambda rows, csv_: csv_(dated(rows, "%m/%d/%y %I:%M:%S %p")),
    "month by name": lambda rows, csv_: csv_(dated(rows, "%d %b %Y %H:%M")),
    "gzip": lambda rows, csv_: gzip.compress(csv_(rows).encode()),
    "zstd": lambda rows, csv_: zstandard.compress(lines(rows).encode()),
    "flat json": lambda rows, _: lines(rows),
    "events": lambda rows, _: lines(nested(rows)),
    "json array": lambda rows, _: json.dumps(rows),
    "indented json": lambda rows, _: "\n".join(json.dumps(row, indent=2) for row in rows),
    "parquet": lambda rows, _: parquet(changed(rows, "seen", datetime.fromisoformat)),
    "nested parquet": lambda rows, _: parquet(nested(rows)),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_result_of_the_clean_file(train, rows, as_csv, variant):
    clean, other = train(as_csv(rows)), train(VARIANTS[variant](rows, as_csv))
    assert (other.events_learned, other.events_rejected) == (600, 0)
    assert list(filter(None, other.lines)) == clean.lines


def test_files_follow_each_other_and_standard_input_is_one(train, rows, as_csv):
    clean = train(as_csv(rows))
    Path("last").write_text(as_csv([dict(reversed(row.items())) for row in rows[400:]]))
    joined = train(as_csv(rows[:200]), "-", "last", stdin=gzip.compress(lines(rows[200:400]).encode()))
    assert joined.lines == clean.lines


def test_what_is_ambiguous_is_asked_about(train, refusal, rows, as_csv):
    early = rows[:100]
    assert "data, line 2: '09/03/2024 00:00'" in refusal(as_csv(dated(early, "%d/%m/%Y %H:%M")))
    told = train(as_csv(dated(early, "%d/%m/%Y %H:%M")), "--time-format", "%d/%m/%Y %H:%M")
    assert told.lines == train(as_csv(early)).lines

    whole = changed(rows, "price", round)
    grouped = as_csv(changed(whole, "price", "{:,}".format), delimiter=";")
    assert "--decimal" in refusal(grouped)
    assert train(grouped, "--decimal", ".").lines == train(as_csv(whole)).lines


def test_na_among_categories_is_a_value_unless_told(train, rows, as_csv):
    marked = as_csv(changed(rows, "site", lambda site: "NA" if site == "espn" else site))
    absent = train(as_csv(changed(rows, "site", lambda site: None if site == "espn" else site)))
    kept = train(marked)
    assert "--missing 'NA'" in kept.said
    assert kept.lines != absent.lines == train(marked, "--missing", "NA").lines


def test_another_encoding_is_named_not_guessed(train, rows, as_csv):
    latin = as_csv([row for row in rows if row["site"] in ("espn", "nbc news")] + [rows[0] | {"site": "Zürich"}])
    spoilt = train(latin.encode("cp1252"))
    assert (spoilt.lines[-1], spoilt.events_rejected) == ("nan", 1)
    assert "--encoding" in spoilt.said
    assert train(latin.encode("cp1252"), "--encoding", "cp1252").lines == train(latin).lines


def test_parquet_columns_of_any_type_are_read(train):
    odd = {
        "click": pa.array([True, False]),
        "small": pa.array([0.1, float("nan")], pa.float32()),
        "coded": pa.array(["a", None]).dictionary_encode(),
        "bytes": pa.array([b"\xff" * 16, None], pa.uuid()),
        "nothing": pa.nulls(2),
        "zoned": pa.array([10**18, None], pa.timestamp("ns", "UTC")),
    }
    pq.write_table(pa.table(odd), "flat")
    cells = next(iter(Files([Path("flat")], Reading()))).cells
    assert [cells[name].to_pylist() for name in ("small", "coded")] == [["0.1", ""], ["a", ""]]
    inner = {
        "s": pa.StructArray.from_arrays([odd["zoned"]], ["at"]),
        "m": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32())),
    }
    pq.write_table(pa.table(odd | inner), "nested")
    for result in (train(Path("flat")), train(Path("nested"))):
        assert (result.events_learned, result.fields["zoned"]) == (2, "time")
    assert (result.fields["s.at"], result.fields["m.k"]) == ("time", "category")


def test_libsvm_and_libffm_are_events(train):
    events = [{"label": 1, "features": {"f": [3, 7], "x": {"7": 0.5}}}, {"label": 0, "features": {"f": 3}}] * 5
    Path("livectr.toml").write_text('fields = {x = "raw"}')
    expected = train(lines(events)).lines
    Path("livectr.toml").unlink()
    assert train("+1 3:1 7:.5 # why\n-1 qid:4 3:1 9:0\n" * 5).lines == expected
    libffm = train("1 0:3:1 1:7:1\n0 0:4:1 1:7:1\n1 0:x\n")
    assert libffm.fields == {"f0": "category", "f1": "category", "x": "raw"}
    assert "line 3: expected index:value" in libffm.said


@pytest.mark.parametrize("seed", range(20))
def test_rows_and_their_lines_do_not_depend_on_where_blocks_end(tmp_path, monkeypatch, seed):
    rng, out, expected = random.Random(seed), io.StringIO(), []
    monkeypatch.setattr(text, "BLOCK", rng.randint(60, 200))
    out.write("click,a,b\n" + "1,x,y\n" * 9)
    for _ in range(60):
        cells = ["1", *("<" + "".join(rng.choices('ab,"\né', k=rng.randint(0, 12))) + ">" for _ in "ab")]
        line = out.getvalue().count("\n") + 1
        if rng.random() < 0.2:
            out.write(rng.choice(["\n", "1,short\n", '1,5" wide,b,c\n']))
            expected.append((line, "", "", ""))
        else:
            csv.writer(out, lineterminator="\n").writerow(cells)
            expected.append((line, *cells))
    (tmp_path / "data").write_text(out.getvalue())
    tables = Files([tmp_path / "data"], Reading())
    found = [row for t in tables for row in zip(t.lines, *(c.to_pylist() for c in t.cells.values()), strict=True)]
    assert found[9:] == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no rows"),
        ("click,a\n", "no rows"),
        ("a,b\nx,y\n", "--label"),
        ("click,a,A\n1,x,y\n", "two columns called 'a'"),
        ("click,clicked,a\n1,0,x\n", "Choose with --label"),
        ("click\n1\n0\n", "No column is left"),
        ("click,a\n" + "yes,x\n" * 30, "30 of 30 rows are bad. data, line 2: click: expected 1"),
        ('click,a\n1,x\n0,"open\n1,y\n', "line 3: a quote opens"),
        (gzip.compress(b"click,a\n" + b"1,x\n" * 999)[:-12], "cut short"),
        (b"PAR1 and nothing more", "cut short"),
        (b"PK\x03\x04\x14\x00\x08\x00", "workbook"),
        ('[{"label": 1},', "nor valid JSON"),
        (",".join(f"n{i}" for i in range(5001)) + "\n", "limit is 5,000"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_refused_with_its_cause(refusal, data, cause):
    assert cause in refusal(data)


def test_an_endless_line_is_refused(tmp_path):
    (tmp_path / "data").write_bytes(b"x" * (text.BLOCK + text.LONGEST + 1))
    with pytest.raises(LivectrError, match="line of more than 16 MiB"):
        list(Files([tmp_path / "data"], Reading()))


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_file_never_gives_a_traceback(tmp_path, rows, as_csv, seed):
    rng = random.Random(seed)
    for sound in (as_csv(rows[:30]), lines(rows[:30]), "1 2:1 3:0.5\n0 2:1\n" * 9):
        data = bytearray(sound.encode())
        for _ in range(rng.randint(1, 12)):
            place = rng.randrange(len(data))
            data[place : place + rng.randint(0, 9)] = rng.choice([b"", b'"', b"\n", b",", b"\0", b"\xff", b"{", b"e99"])
        (tmp_path / "data").write_bytes(data)
        reading = Reading()
        try:
            batches = list(LabelledSource(Files([tmp_path / "data"], reading), reading, None, None, None))
        except LivectrError:
            continue
        assert all(len(batch.kept) == batch.rows.size == len(batch.targets) for batch in batches)
