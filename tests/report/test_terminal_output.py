"""What is printed to a terminal cannot control it, even if a model wrote the text."""

import pytest

from metaharness.report.terminal import left, print_table, right


def test_text_from_a_model_stays_text_in_the_terminal(user):
    user.server.script = lambda body: "\x1b[2J[bold]x[/nonsense]"
    assert user.search().code == 0
    assert r"\x1b[2J[bold]x[/nonsense]" in user("failures", "1").out


@pytest.mark.fast
def test_a_long_table_is_aligned_and_its_control_characters_are_escaped(capsys):
    print_table(right("id") + left("name"), [[number, "\x1b[2J"] for number in range(101)])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == " id  name"
    assert lines[1] == r"  0  \x1b[2J"
    assert lines[-1] == r"100  \x1b[2J"
