"""Data sets are read from the Hugging Face hub, through the real `datasets` library and a scripted hub."""

import os
import re
import subprocess
import sys
from contextlib import closing

import pytest
from data_files import CLEAN_CSV, LABELS, ROWS, load_datasets, read_splits, rows_by_split
from hub import Hub
from support import ROOT, config_of

from metaharness.config.overrides import Override
from metaharness.config.paths import with_absolute_paths
from metaharness.data import hub

PRINT_FIRST_ROWS = """import sys
from metaharness.data import hub
for dataset in sys.argv[1:]:
    with hub.stream(dataset, "train") as rows:
        print(next(iter(rows))["text"])
"""


def test_a_shipped_set_is_read_as_it_was_on_the_pinned_day_unless_a_revision_is_named():
    with closing(Hub()) as server:
        old = server.commit("allenai/scitail", "2025-01-01", [{"text": "old"}])
        server.commit("allenai/scitail", "2026-12-25", [{"text": "pinned"}])
        new = server.commit("allenai/scitail", "2026-12-27", [{"text": "new"}])
        ids = ["allenai/scitail", f"allenai/scitail@{old}", f"allenai/scitail@{new}"]
        command = [sys.executable, "-c", PRINT_FIRST_ROWS, *ids]
        process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_ENDPOINT": server.url})
    assert process.stdout.split() == ["pinned", "old", "new"], process.stderr


def test_a_hub_set_takes_the_names_of_its_labels_from_its_features(tmp_path):
    import datasets

    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=LABELS))
    columns = {"text": [text for text, _ in ROWS], "label": [LABELS.index(label) for _, label in ROWS]}
    datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / "hub/train.parquet")
    [dataset] = load_datasets("data=file", f"data.path=hf:{tmp_path}/hub")
    assert rows_by_split(dataset) == read_splits(CLEAN_CSV)


@pytest.mark.fast
def test_every_set_that_a_shipped_setting_names_is_pinned():
    settings = "\n".join(file.read_text() for file in (ROOT / "conf").rglob("*.yaml"))
    named = re.findall(r"\bid: (\S+/\S+)", settings) + re.findall(r"MathArena/[\w-]+", settings)
    assert set(named) == hub.PINNED


@pytest.mark.fast
def test_a_path_that_looks_like_a_hub_id_is_taken_as_one():
    assert config_of("data=file", "data.path=owner/name").values["data"]["path"] == "hf:owner/name"


@pytest.mark.fast
def test_a_user_s_id_may_name_a_revision():
    assert with_absolute_paths(Override("data.path", "owner/tickets@v1.2")).value == "hf:owner/tickets@v1.2"
