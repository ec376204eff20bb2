"""The report's table and plots can be saved in other formats."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

from support import harness

# This text would act as a formula, markup, a table cell, a link or math wherever it was not escaped.
HOSTILE = "=</script><img src=x onerror=alert(1)>|[a](b) $x$"
GOOD = harness("return ctx.llm(f'{input} ' * 9).text", head=repr(HOSTILE))


def texts_in(svg_file):
    return [text.strip() for text in ElementTree.parse(svg_file).getroot().itertext() if text.strip()]


def test_the_table_and_the_plots_export(user):
    assert user.search(*user.proposer(f"write('nine', {GOOD!r})")).code == 0
    for suffix in ("md", "csv", "json", "svg", "html"):
        assert user("report", f"to=out.{suffix}").code == 0
        assert user("report", f"to=out.{suffix}").code == 0, "an earlier report may be overwritten"
    assert json.loads(Path("out.json").read_text())[0]["hypothesis"] == HOSTILE
    first_row = next(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert first_row["hypothesis"] == f"'{HOSTILE}"
    assert r"\<img src=x onerror=alert(1)\>\|\[a\](b) \$x\$ |" in Path("out.md").read_text()
    assert "frontier" in texts_in("out.svg")

    Path("mine.csv").write_text("text,label\nHow many context tokens?,question")
    assert "not a report" in user("report", "to=mine.csv").mistake
    assert ".html" in user("report", "to=out.pdf").mistake


def test_the_plots_of_a_run_that_scores_nothing_show_no_impossible_value(user):
    user.server.script = lambda body: "no idea"
    assert user.search().code == 0
    assert user("report", "to=out.svg").code == 0
    texts = texts_in("out.svg")
    assert "0%" in texts
    assert [text for text in texts if text.startswith(("-", "−"))] == []
