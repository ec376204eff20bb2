"""The tutorials in docs/own-task.md work as they are written there."""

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


def first_code_block(heading):
    """Return the language and the code of the first shell or Python block in a section of the page."""
    page = (ROOT / "docs/own-task.md").read_text()
    from_the_heading = page.partition(f"\n## {heading}\n")[2]
    section = from_the_heading.partition("\n## ")[0]
    return re.search(r"```(sh|python)\n(.*?)```", section, re.DOTALL).groups()


@pytest.fixture
def follow(server, monkeypatch):
    """Give a function that runs the tutorial under a heading, and returns all that it printed."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")

    def follow(heading):
        language, code = first_code_block(heading)
        program = ["bash", "-e"] if language == "sh" else ["python"]
        process = subprocess.run([*program, "-c", code], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout + process.stderr

    return follow


def test_from_a_file(follow):
    lines = [f"ticket {number};{COLOURS[number % 3]}\n" for number in range(30)]
    Path("tickets.csv").write_text("Text;Label\n" + "".join(lines))
    Path("new.csv").write_text("text\nticket 100\nticket 101\n")
    output = follow("From a file")
    assert "6 search, 9 test, 15 train; 3 labels ('blue', 'green', 'red')" in output
    assert "Verdict: " in output
    assert len(list(Path("runs").glob("*/report.html"))) == 1
    rows = list(csv.DictReader(Path("new.predictions.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 2
    for row in rows:
        assert row["prediction"] in COLOURS


def test_from_python(follow, server):
    def hours_in_the_days(body):
        days = re.findall(r"(\d+) days", text_of(body))[-1]
        return str(int(days) * 24)

    Path("winner").mkdir()
    Path("winner/harness.py").touch()  # The tutorial before it leaves this.
    server.script = hours_in_the_days
    output = follow("From Python")
    assert "Verdict: no clear gain." in output
    assert "\n2400\n" in output


def test_from_a_project_of_text_to_sql(follow, server):
    with (ROOT / "metaharness/tasks/custom/project/examples.csv").open() as file:
        queries = dict(csv.reader(file))

    def script(body):
        """Write the right query in other words, if shown one that starts alike. Otherwise try to create a file."""
        contents = [message["content"] for message in body["messages"]]
        questions = [content for content in contents if content in queries]
        query = queries[questions[-1]]
        saw_a_similar_query = any(content[:24] == query[:24] for content in contents)
        if saw_a_similar_query:
            return f"```sql\n{query.replace('SELECT', 'select ALL')};```"
        return "ATTACH 'made.db' AS x"

    server.script = script
    assert "Verdict: gain." in follow("From a project")
    assert "CREATE TABLE books" in text_of(server.requests[0])
    assert json.loads(Path("shop/winner/export.json").read_text())["tools"] == ["run_sql", "schema"]
    traces = "".join(path.read_text() for path in Path("shop/runs").glob("*/experience/candidates/0001*/traces/own/*"))
    assert "not authorized" in traces
    assert list(Path().rglob("made.db")) == []
