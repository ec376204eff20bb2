"""The command line as a Hydra user expects it."""

import os
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from metaharness.cli.catalogue import COMMANDS
from metaharness.cli.invocation import Invocation, is_setting
from metaharness.config.compose import known_keys
from metaharness.config.overrides import GROUPS, Overrides

LISTED = [name for name, command in COMMANDS.items() if not command.hidden]


@pytest.mark.parametrize("name", LISTED)
def test_a_command_s_help_has_its_settings_and_an_example(user, name):
    shown = user(name, "--help")
    assert shown.code == 0
    assert f"metaharness {COMMANDS[name].example}" in shown.out
    for setting in [*COMMANDS[name].own_settings, *COMMANDS[name].main_settings]:
        assert setting in shown.out


@pytest.mark.fast
@pytest.mark.parametrize("name", LISTED)
def test_each_example_fits_its_command(name):
    command_name, *words = shlex.split(COMMANDS[name].example.partition(" >>")[0])
    assert command_name == name
    invocation = Invocation.parse(COMMANDS[name], [word for word in words if not word.startswith("--")])
    if COMMANDS[name].settings_from not in (None, "run", "export"):
        invocation.check_settings()


@pytest.mark.fast
def test_every_setting_in_the_help_exists():
    keys = {"config", *GROUPS, *known_keys(Overrides.parse(["model=openai"]))}
    listed = {setting.partition("=")[0] for command in COMMANDS.values() for setting in command.main_settings}
    assert listed - keys == set()


@pytest.mark.parametrize("words", [[], ["--help"], ["-h"], ["--he"]])
def test_the_help_lists_every_command(user, words):
    shown = user(*words)
    assert shown.code == 0
    assert [name for name in COMMANDS if f"\n  {name} " in shown.out] == LISTED


def test_the_version(user):
    assert user("--version").out == f"metaharness {metadata.version('metaharness')}\n"


@pytest.mark.parametrize(
    ("words", "slow_modules"),
    [
        ("search --help", {"hydra", "pydantic", "numpy", "aiohttp", "rich"}),
        ("top", {"hydra", "pydantic", "numpy", "aiohttp"}),
        ("search budget.iteration=3", {"numpy", "aiohttp", "anthropic"}),
        ("search budget.iterations=many", {"numpy", "aiohttp", "anthropic"}),
    ],
)
def test_help_and_refusals_import_nothing_slow(words, slow_modules):
    program = "import sys, metaharness.cli as cli; cli.main(sys.argv[1:]); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program, *words.split()], capture_output=True, text=True).stdout
    assert "metaharness.cli" in imported.split()
    assert slow_modules.isdisjoint(imported.split())


@pytest.mark.parametrize("flags", ["--cfg", "-c", "--cfg job", "--cfg=job --resolve"])
def test_cfg_prints_the_settings_and_runs_nothing(user, flags):
    printed = user("search", *flags.split(), *user.model, "budget.iterations=7")
    assert yaml.safe_load(printed.out)["budget"]["iterations"] == 7
    assert user.server.requests == []
    assert not Path("runs").exists()


def test_cfg_of_a_command_that_takes_a_run_prints_that_run_s_settings(user):
    assert user.search("seed=4").code == 0
    assert user("test", "--cfg", "--json").json["seed"] == 4


def test_the_spellings_of_the_first_release_still_work(user):
    assert user.search().code == 0
    expected = user("top", "run", "--json").json
    assert user("--json", "top", "run").json == expected
    assert user("top", "--js", "run=run").json == expected
    assert user("show", "1", "--json", "run").json["id"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("serch", "search"),
        ("top --watch", "--watch"),
        ("top seed=1", "seed=1 does not apply to top"),
        ("report seed=1", "which takes to=FILE"),
        ("report port=http", "port=http is not"),
        ("show", "write `metaharness show CANDIDATE [RUN]`"),
        ("search config=nowhere.yaml", "Cannot read nowhere.yaml"),
        ("search hydra.run.dir=out", "with run="),
        ("search --config-name mine", "config=FILE.yaml"),
        ("search seed=0,1", "add -m"),
        ("search ~budget.usd", "budget.usd must have a value"),
        ("completion tcsh", "choose from bash"),
    ],
)
def test_a_mistake_gets_one_line(user, words, message):
    assert message in user(*words.split()).mistake


def test_a_run_resumes_without_its_file_of_settings(user):
    Path("mine.yaml").write_text("data: file\ndata.path: tickets\nseeds: [few_shot_2]\nbudget: {iterations: 0}")
    run = user("search", "config=mine.yaml", *user.model, "--json").json["run"]
    Path("mine.yaml").unlink()
    assert user("search", f"run={run}", "budget.iterations=1", "--json").json["iterations"] == 1


def test_a_sweep_makes_a_run_for_each_value_and_resumes(user):
    jobs = user.search("-m", "seed=0,1").json
    assert [job["swept"] for job in jobs] == [{"seed": "0"}, {"seed": "1"}]
    assert [job["run"] for job in jobs] == ["run/seed-0", "run/seed-1"]
    assert user("test", "run/seed-1", "--cfg", "--json").json["seed"] == 1
    paid = len(user.server.requests)
    assert user.search("-m", "seed=0,1").json == jobs
    assert len(user.server.requests) == paid


def test_a_sweep_with_one_bad_value_starts_nothing(user):
    assert "view=everything" in user.search("--multirun", "view=full,everything").mistake
    assert not Path("run").exists()


def test_a_sweep_of_evaluations_prints_each_under_its_values(user):
    printed = user("eval", "zero_shot", "-m", *user.data, *user.model, "task.trials=1,2").out
    first, second = printed.split("# Job 2 of 2: task.trials=2")
    assert "6 calls" in first
    assert "12 calls" in second


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("metaharness fr", ["frontier"]),
        ("metaharness search budget.it", ["budget.iterations="]),
        ("metaharness search model=openai model.base", ["model.base_url="]),
        ("metaharness search proposer=c", ["claude-code", "codex", "command"]),
        ("metaharness search task=math data=gs", ["gsm8k"]),
        ("metaharness search data=file data.path=my", ["my\\ file.csv"]),
        ("metaharness report --w", ["--watch"]),
        ("metaharness search task=poetry bud", []),
    ],
)
def test_bash_completes(line, expected):
    Path("my file.csv").touch()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    script = """
        eval "$(metaharness completion bash)"
        COMP_LINE="$1 after-the-cursor" COMP_POINT=${#1}
        _metaharness_completion metaharness
        for word in "${COMPREPLY[@]}"; do echo "$word"; done
    """
    completed = subprocess.run(["bash", "-c", script, "bash", line], capture_output=True, text=True)
    assert completed.stdout.splitlines() == expected


@pytest.mark.fast
def test_a_file_whose_name_looks_like_a_setting_is_an_argument():
    assert is_setting("k=2.py")
    Path("k=2.py").touch()
    assert not is_setting("k=2.py")
