"""A journal survives being cut off at any byte, and damage to a finished line is reported."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import json_values, seeded, texts, through_json

from metaharness.errors import UserError
from metaharness.runs.journal import Journal, read_lines

pytestmark = pytest.mark.fast

entries = st.dictionaries(texts, json_values, max_size=3)


@seeded
@given(written=st.lists(entries, max_size=4), share_kept=st.floats(0, 1), later=entries)
def test_a_journal_that_is_cut_anywhere_keeps_its_whole_lines_and_goes_on(written, share_kept, later):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "journal.jsonl")
        journal = Journal(path, sync=False)
        line_ends = []
        for entry in written:
            journal.append(entry)
            line_ends.append(path.stat().st_size)

        bytes_kept = round(share_kept * path.stat().st_size)
        os.truncate(path, bytes_kept)
        kept = [entry for entry, line_end in zip(written, line_ends, strict=True) if line_end <= bytes_kept]
        assert read_lines(path) == through_json(kept)

        Journal(path, sync=False).append(later)
        assert read_lines(path) == through_json([*kept, later])


def test_a_damaged_line_is_named():
    path = Path("journal.jsonl")
    path.write_text('{"event": "first"}\n{"event": "sec\n{"event": "third"}\n')
    with pytest.raises(UserError, match="damaged at line 2"):
        read_lines(path)
