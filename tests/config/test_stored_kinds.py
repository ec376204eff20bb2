"""Tests of kinds: the stable names that a run stores in place of module paths, so that code is free to move."""

import json
import re

import pytest
from support import ROOT

from metaharness.config import kinds
from metaharness.config.objects import build

pytestmark = pytest.mark.fast


def test_every_shipped_target_has_a_stable_name_and_no_released_name_is_lost():
    settings = "\n".join(file.read_text() for file in (ROOT / "conf").rglob("*.yaml"))
    assert set(re.findall(r"_target_: ([\w.]+)", settings)) <= set(kinds.PATHS.values())
    released = json.loads((ROOT / "metaharness/config/format_1_kinds.json").read_text())
    assert set(released.values()) <= set(kinds.PATHS)


def test_a_stored_target_follows_its_code_to_a_new_place(monkeypatch):
    monkeypatch.setitem(kinds.PATHS, "executor.local", "collections.UserDict")
    for stored in ({"_kind_": "executor.local"}, {"_target_": "metaharness.evaluation.executor.Local"}):
        assert type(build(kinds.from_stored(stored), "executor")).__name__ == "UserDict"
