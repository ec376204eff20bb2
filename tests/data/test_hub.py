"""Revisions of data sets, through the real `datasets` and a scripted hub."""

import os
import re
import subprocess
import sys
from contextlib import closing

from hub import Hub
from support import ROOT

from metaharness.config.overrides import Override
from metaharness.config.paths import with_absolute_paths
from metaharness.data import hub

READ = """import sys
from metaharness.data import hub
for id in sys.argv[1:]:
    with hub.stream(id, "train") as rows:
        print(next(iter(rows))["text"])
"""


def test_a_shipped_set_is_read_as_it_was_on_the_pinned_day_unless_a_revision_is_named():
    with closing(Hub()) as server:
        dates = {"old": "2025-01-01", "pinned": "2026-12-25", "new": "2026-12-27"}
        ids = {text: server.commit("allenai/scitail", date, [{"text": text}]) for text, date in dates.items()}
        asked = ["allenai/scitail", f"allenai/scitail@{ids['old']}", f"allenai/scitail@{ids['new']}"]
        env = os.environ | {"HF_ENDPOINT": server.url}
        done = subprocess.run([sys.executable, "-c", READ, *asked], capture_output=True, text=True, env=env)
    assert done.stdout.split() == ["pinned", "old", "new"], done.stderr


def test_every_set_that_a_shipped_setting_names_is_pinned():
    settings = "\n".join(file.read_text() for file in (ROOT / "conf").rglob("*.yaml"))
    named = re.findall(r"\bid: (\S+/\S+)", settings) + re.findall(r"MathArena/[\w-]+", settings)
    assert set(named) == hub.PINNED


def test_a_user_s_id_may_name_a_revision():
    assert with_absolute_paths(Override("data.path", "owner/tickets@v1.2")).value == "hf:owner/tickets@v1.2"
