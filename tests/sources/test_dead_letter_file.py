import json

from livectr_service.sources.base import DeadLetter
from livectr_service.sources.dead_letter_file import DeadLetterFile
from tests.sources.reading import filed_letters

LETTERS = [DeadLetter(f"clicks:0:{n}", "malformed", "", b"x" * 100) for n in range(1000)]


def test_the_newest_letters_are_kept_within_the_cap(tmp_path, caplog):
    file = DeadLetterFile(tmp_path, 10_000)
    for batch in (LETTERS[:3], LETTERS[3:990], LETTERS[990:]):
        file.write(batch)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 10_000
    kept = filed_letters(tmp_path, "dead-letters.1.jsonl") + filed_letters(tmp_path)
    assert len(kept) > 20
    assert kept == LETTERS[-len(kept) :]
    assert "older dead letters are dropped" in caplog.text


def test_a_torn_line_does_not_spoil_the_next(tmp_path):
    file = DeadLetterFile(tmp_path, 10_000)
    file.path.write_text('{"time": "20')
    file.write(LETTERS[:1])
    assert json.loads(file.path.read_text().splitlines()[1]).keys() == {"time", "origin", "reason", "detail", "value"}
