"""Overrides, files of settings and sweeps."""

from pathlib import Path

import pytest
from support import config_of

from metaharness.config.loading import new_config
from metaharness.config.overrides import Override, Overrides
from metaharness.config.printing import as_yaml
from metaharness.config.sweep import expand
from metaharness.config.user_files import with_files_read
from metaharness.errors import UserError

pytestmark = pytest.mark.fast


def config_from_file(content, *words):
    Path("mine.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return new_config(with_files_read(Overrides.parse(["config=mine.yaml", *words])))


@pytest.mark.parametrize("word", ["a=1", "+a.b=x=y", "++a=", "~a.b", "goal=two\nlines"])
def test_an_override_is_stored_as_it_was_typed(word):
    assert str(Override.parse(word)) == word


def test_another_choice_in_a_group_drops_the_settings_of_the_earlier_one():
    earlier = Overrides.parse(["model=openai", "model.name=small", "seed=1"])
    assert earlier.updated_by(Overrides.parse(["model=anthropic"])).words == ["seed=1", "model=anthropic"]
    assert "model.name" in earlier.updated_by(Overrides.parse(["model=openai"]))


NESTED = "defaults:\n  - model: openai\nmodel:\n  name: '1.10'\nseeds: [zero_shot]\nbudget:\n  usd: 2.5\n"


@pytest.mark.parametrize(
    "content",
    [
        NESTED,
        NESTED.replace("\n", "\r\n"),
        NESTED.encode("utf-8-sig"),
        "# @package _global_\n" + NESTED.replace("- model", "- _self_\n  - override /model"),
        "model: openai\nmodel.name: '1.10'\nseeds:\n  - zero_shot\nbudget.usd: ${oc.env:NOT_SET,2.5}\n",
    ],
    ids=["nested", "crlf", "bom", "hydra", "dotted"],
)
def test_a_file_means_what_the_command_line_does(content):
    typed = config_of("model=openai", "model.name=1.10", "seeds=[zero_shot]", "budget.usd=2.5")
    assert config_from_file(content).values == typed.values


def test_the_command_line_wins_over_a_file():
    settings = config_from_file(NESTED, "budget.usd=7", "model=anthropic").settings
    assert settings.budget.usd == 7
    assert settings.model["name"].startswith("claude")
    assert settings.seeds == ["zero_shot"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("budget:\n  iteration: 3", "did you mean budget.iterations"),
        ("budget:\n\titerations: 3", "line 2"),
        ("seed: 1\nseed: 2", "duplicate key seed"),
        ("budget.iterations=3", "write each as KEY: VALUE"),
        ("- seed", "holds no settings"),
        ("seed: ${nothing}", "cannot be resolved"),
        ("config: other.yaml", "once for each file"),
        ("seed: 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_file_gets_its_cause(content, message):
    with pytest.raises(UserError, match=message):
        config_from_file(content)


@pytest.mark.parametrize(
    "words",
    [
        "",
        "task=math profile=paper",
        "task=terminal proposer=codex",
        "data=[uspto,lawbench] model=gpt-5.4 proposer=agent proposer.model=openai proposer.model.name=${x}",
        "task=custom proposer=command proposer.command=true",
        "profile=paper",
        "task=terminal profile=paper",
    ],
)
def test_printed_settings_can_be_read_back(words):
    config = config_of(*words.split())
    assert config_from_file(as_yaml(config)).values == config.values


def test_an_edit_of_printed_settings_reaches_every_copy():
    printed = as_yaml(config_of("data=file", "data.path=/old.csv"))
    assert config_from_file(printed.replace("/old.csv", "/new.csv", 1), "seed=3").values == (
        config_of("data=file", "data.path=/new.csv", "seed=3").values
    )


def test_a_sweep_has_a_job_and_a_folder_for_each_combination():
    jobs = expand(Overrides.parse(["seed=range(0,2)", "view=scores,full", "seeds=[a,b]", "run=out"]))
    assert [job.run_path.name for job in jobs] == [
        "seed-0_view-scores",
        "seed-0_view-full",
        "seed-1_view-scores",
        "seed-1_view-full",
    ]
    assert {job.overrides.get("seeds") for job in jobs} == {"[a,b]"}


def test_values_that_look_alike_in_a_folder_s_name_still_get_their_own():
    first, second = expand(Overrides.parse(["model.name=a/b,a-b"]))
    assert first.run_path != second.run_path


@pytest.mark.parametrize("word", ["seed=1", "run=a,b", "budget.usd=interval(1,2)"])
def test_what_cannot_be_swept_is_refused(word):
    with pytest.raises(UserError, match=r"swe(ep|pt)"):
        expand(Overrides.parse([word]))


@pytest.mark.parametrize("value", ["123", "true", "null", "[a]", "'quoted'", "it's ${x}", "1.10"])
def test_a_string_from_python_stays_that_string(value):
    given = {"model": "openai", "model.name": value, "model.extra.user": value, "model.extra.stop": [value]}
    model = new_config(Overrides.from_values(given)).values["model"]
    assert model["name"] == value
    assert model["extra"] == {"user": value, "stop": [value]}


def test_other_values_from_python_keep_their_types():
    extra = {"ids": [1, 2], "top_p": 0.5, "store": False, "path": 7}
    config = new_config(Overrides.from_values({"model": "gpt-5.4", "model.extra": extra}))
    assert config.values["model"]["extra"] == extra


def test_a_sample_may_name_a_split_that_the_default_sample_does_not():
    sample = new_config(Overrides.parse(["data.sample={train:66}"])).settings.data.sample
    assert sample["train"] == 66
    assert sample == new_config(Overrides.parse(["data.sample.train=66"])).settings.data.sample
