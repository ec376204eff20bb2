"""The commands of docs/own-task.md, as they stand there."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import COLOURS, text_of
from support import ROOT

SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/own-task.md").read_text(), re.M | re.S))


@pytest.fixture
def follow(server, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")

    def follow(section):
        language, code = re.search(r"```(sh|python)\n(.*?)```", SECTIONS[section], re.S).groups()
        program = ["bash", "-e"] if language == "sh" else ["python"]
        done = subprocess.run([*program, "-c", code], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return follow


def test_from_a_file(follow):
    Path("tickets.csv").write_text("Text;Label\n" + "".join(f"ticket {n};{COLOURS[n % 3]}\n" for n in range(30)))
    Path("new.csv").write_text("text\nticket 100\nticket 101\n")
    said = follow("From a file")
    assert "6 search, 9 test, 15 train; 3 labels ('blue', 'green', 'red')" in said
    assert "Verdict: " in said
    assert len(list(Path("runs").glob("*/report.html"))) == 1
    rows = list(csv.DictReader(Path("new.predictions.csv").read_text("utf-8-sig").splitlines()))
    assert [row["prediction"] in COLOURS for row in rows] == [True, True]


def test_from_python(follow, server):
    Path("winner").mkdir()
    Path("winner/harness.py").touch()  # The tutorial before it leaves this.
    server.script = lambda body: str(int(re.findall(r"(\d+) days", text_of(body))[-1]) * 24)
    said = follow("From Python")
    assert ("Verdict: no clear gain." in said, "\n2400\n" in said) == (True, True)


def test_from_a_project_of_text_to_sql(follow, server):
    with (ROOT / "metaharness/tasks/custom/project/examples.csv").open() as file:
        queries = dict(csv.reader(file))

    def script(body):
        """Writes the query, in other words, once it is shown one that starts alike. Otherwise it does harm."""
        question = [each["content"] for each in body["messages"] if each["content"] in queries][-1]
        shown = any(each["content"][:24] == queries[question][:24] for each in body["messages"])
        return f"```sql\n{queries[question].replace('SELECT', 'select ALL')};```" if shown else "ATTACH 'made.db' AS x"

    server.script = script
    assert "Verdict: gain." in follow("From a project")
    assert "CREATE TABLE books" in text_of(server.requests[0])
    assert json.loads(Path("shop/winner/export.json").read_text())["tools"] == ["run_sql", "schema"]
    traces = "".join(path.read_text() for path in Path("shop/runs").glob("*/experience/candidates/0001*/traces/own/*"))
    assert ("not authorized" in traces, list(Path().rglob("made.db"))) == (True, [])
