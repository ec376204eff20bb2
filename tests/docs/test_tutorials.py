"""The tutorials in docs/own-task.md work as they are written there."""

import csv
import json
import re
from pathlib import Path

from scripted import COLOURS, text_of
from support import ROOT
from tutorials import follow


def test_from_a_file(server):
    lines = [f"ticket {number};{COLOURS[number % 3]}\n" for number in range(30)]
    Path("tickets.csv").write_text("Text;Label\n" + "".join(lines))
    Path("new.csv").write_text("text\nticket 100\nticket 101\n")
    output = follow("own-task.md", "From a file", server)
    assert "6 search, 9 test, 15 train; 3 labels ('blue', 'green', 'red')" in output
    assert "Verdict: " in output
    assert len(list(Path("runs").glob("*/report.html"))) == 1
    rows = list(csv.DictReader(Path("new.predictions.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 2
    for row in rows:
        assert row["prediction"] in COLOURS


def test_from_python(server):
    def hours_in_the_days(body):
        days = re.findall(r"(\d+) days", text_of(body))[-1]
        return str(int(days) * 24)

    Path("winner").mkdir()
    Path("winner/harness.py").touch()  # The tutorial before it leaves this.
    server.script = hours_in_the_days
    output = follow("own-task.md", "From Python", server)
    assert "Verdict: no clear gain." in output
    assert "\n2400\n" in output


def test_from_a_project_of_text_to_sql(server):
    with (ROOT / "metaharness/tasks/custom/projects/sql/examples.csv").open() as file:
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
    assert "Verdict: gain." in follow("own-task.md", "From a project", server)
    assert "CREATE TABLE books" in text_of(server.requests[0])
    assert json.loads(Path("shop/winner/export.json").read_text())["tools"] == ["run_sql", "schema"]
    traces = "".join(path.read_text() for path in Path("shop/runs").glob("*/experience/candidates/0001*/traces/own/*"))
    assert "not authorized" in traces
    assert list(Path().rglob("made.db")) == []
