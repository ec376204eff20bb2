"""Tests of the warning about texts that appear in more than one split."""

from pathlib import Path


def test_texts_shared_between_splits_are_reported(user):
    Path("tickets/test.jsonl").write_text(Path("tickets/search.jsonl").read_text())
    assert "6 of 6 test texts are also in search" in user.search().err
