"""Every command, with its help. This module imports none of their code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# Where a command's settings come from, before its overrides. `configs.py` loads each kind.
SettingsSource = Literal["search", "run", "evaluation", "ask", "smoke test", "study", "corpus", "server", "export"]


@dataclass(frozen=True, kw_only=True)
class Command:
    name: str
    function: str  # MODULE.FUNCTION in this package. It is called with an `Invocation`.
    summary: str  # One line, for the list of commands.
    details: str = ""
    example: str = ""
    arguments: tuple[str, ...] = ()  # The words that it needs, in order.
    optional_argument: str | None = None  # One more word, which may be left out.
    takes_text: bool = False  # Whether an argument may hold `=`. Only its own settings then count as settings.
    takes_run: bool = False  # Whether one more word may follow, which names a run.
    # Settings that are the command's alone, with their help. They never reach Hydra.
    own_settings: Mapping[str, str] = field(default_factory=dict)
    settings_from: SettingsSource | None = None  # With none, the command takes no other settings.
    main_settings: Mapping[str, str] = field(default_factory=dict)  # Those of the others that its help lists.
    can_sweep: bool = False
    flags: Mapping[str, str] = field(default_factory=dict)  # Its own options, with their help.
    hidden: bool = False

    @property
    def usage(self) -> str:
        words = list(self.arguments)
        if self.optional_argument:
            words.append(f"[{self.optional_argument}]")
        if self.takes_run:
            words.append("[RUN]")
        if self.own_settings or self.settings_from:
            words.append("[KEY=VALUE ...]")
        return " ".join(words)


_TASK_AND_MODEL = {
    "task=NAME": "classification (the default), math, terminal or custom.",
    "data=NAME": "A named data set. For your own, write data=file data.path=FILE.",
    "model=NAME": "The frozen model: local (the default), openai, anthropic, or a file in conf/model.",
    "model.name=NAME": "Which model to call.",
    "model.base_url=URL": "Where it is served.",
}
_APPLICATION = {
    "app.path=FOLDER": "Improve this application, in place of the seeds.",
    "app.entry=MODULE:FUNCTION": "Its function that answers an input. For any other program, set app.command.",
}
_CAP = {"budget.usd=DOLLARS": "The most that may be spent."}
_CONFIG_FILE = {"config=FILE.yaml": "Read settings from a file. Those on the command line win."}
_SEARCH = {
    **_TASK_AND_MODEL,
    "proposer=NAME": "What writes candidates: tune (the default), claude-code, codex, agent or command.",
    "seeds=[NAME,FILE.py]": "The harnesses to start from.",
    **_APPLICATION,
    "budget.iterations=N": "How many turns the proposer gets.",
    "budget.proposers=N": "How many proposers are at work at once.",
    "goal=TEXT": "What you want, in words for the proposer.",
    "cost=NAME": "What to lower: context_tokens (the default), tokens, calls, usd or seconds.",
    **_CAP,
    "profile=paper": "Use the paper's models and sizes.",
    **_CONFIG_FILE,
}
_RUN_FOLDER = {"run=FOLDER": "The run folder. By default it is named after the settings."}
_STUDY = {
    **_SEARCH,
    "study.seeds=[N,N]": "The random seeds, each of which repeats every search.",
    "run=FOLDER": "The folder that holds all the searches.",
}

_ABOUT_TEXT = "TEXT may also be the name of a file, or - for standard input."

_COMMANDS = [
    Command(
        name="search",
        function="searching.search",
        summary="Start a search for a better harness, or resume one.",
        details="The same command resumes a search that was interrupted, and a larger budget extends one.",
        example="search data=file data.path=tickets.csv model=gpt-5.4-mini proposer=claude-code budget.usd=20",
        settings_from="search",
        main_settings={**_SEARCH, **_RUN_FOLDER},
        can_sweep=True,
    ),
    Command(
        name="smoke",
        function="smoke.smoke",
        summary="Rehearse a search on a few examples, and project its bill and hours.",
        details="Give it the settings of the search that you mean to run.",
        example="smoke profile=paper task=math",
        settings_from="smoke test",
        main_settings={**_SEARCH, "smoke.usd=DOLLARS": "The most that the rehearsal spends."},
    ),
    Command(
        name="eval",
        function="searching.evaluate",
        summary="Score one harness on the search split.",
        details="HARNESS is a .py file, or the name of a shipped harness. For an application, it is `original`.",
        example="eval mine.py data=file data.path=tickets.csv",
        arguments=("HARNESS",),
        settings_from="evaluation",
        main_settings={**_TASK_AND_MODEL, **_CAP, "run=FOLDER": "Use the settings of this run.", **_CONFIG_FILE},
        can_sweep=True,
    ),
    Command(
        name="test",
        function="searching.test",
        summary="Test a run's winner on held-out examples, and give the verdict.",
        example="test runs/tickets winner.max_context=2000",
        takes_run=True,
        settings_from="run",
        main_settings={
            "winner.max_context=TOKENS": "Choose the best harness that stays within this, for each example.",
            "winner.max_usd=DOLLARS": "Choose the best harness that costs no more than this, for each example.",
            "test.winner_only=true": "Test only the winner and the baseline, which costs the least.",
            "test.also=[NAME,FILE.py]": "More harnesses to test.",
            "test.models=[NAME]": "More models to test on.",
            "test.trials=N": "The attempts at each example.",
            **_CAP,
        },
    ),
    Command(
        name="ask",
        function="searching.ask",
        summary="Prepare a folder in which you, or your agent, write candidates.",
        details="The folder has the instructions in SKILL.md. With no settings, this goes on with the latest run.",
        example="ask data=file data.path=tickets.csv to=turn-1",
        takes_run=True,
        own_settings={"to=FOLDER": "Where to prepare it. By default that is under runs/asks."},
        settings_from="ask",
        main_settings={
            **_TASK_AND_MODEL,
            **_APPLICATION,
            "budget.candidates=N": "How many candidates to ask for.",
            **_CONFIG_FILE,
        },
    ),
    Command(
        name="tell",
        function="searching.tell",
        summary="Validate and evaluate the candidates in the folder that `ask` prepared.",
        details="It takes each open folder that has candidates. Name one in place of RUN to take only that.",
        example="tell runs/tickets",
        takes_run=True,
        settings_from="run",
        main_settings={"racing=false": "Score every candidate on the whole search set.", **_CAP},
    ),
    Command(
        name="top",
        function="history.top",
        summary="List the candidates, with the best first.",
        example="top runs/tickets",
        flags={"tree": "List each candidate under its parent."},
        takes_run=True,
    ),
    Command(
        name="frontier",
        function="history.frontier",
        summary="List the candidates that no other beats in both score and context.",
        example="frontier --json",
        takes_run=True,
    ),
    Command(
        name="show",
        function="history.show",
        summary="Print a candidate's result and its code.",
        example="show 7",
        arguments=("CANDIDATE",),
        takes_run=True,
    ),
    Command(
        name="diff",
        function="history.diff",
        summary="Print the change in code between two candidates, and the examples that it fixed and broke.",
        details="With one candidate, it is compared with its parent.",
        example="diff zero_shot 7",
        arguments=("CANDIDATE",),
        optional_argument="CANDIDATE",
        takes_run=True,
    ),
    Command(
        name="failures",
        function="history.failures",
        summary="Group and list the examples that a candidate missed.",
        details="By default that is the leader.",
        example="failures 7 by=cluster limit=3",
        optional_argument="CANDIDATE",
        own_settings={
            "by=NAME": "List them in groups: label, error or cluster.",
            "limit=N": "The most to list, or to list of each group.",
            "only=NAME": "unsolved keeps those that no other candidate has solved, and solved the rest.",
        },
        takes_run=True,
    ),
    Command(
        name="checkout",
        function="proposer_tools.checkout",
        summary="In a proposer's folder, fill outbox/NAME with the files of an application's candidate.",
        example="checkout original shorter-prompt",
        arguments=("CANDIDATE", "NAME"),
    ),
    Command(
        name="check",
        function="proposer_tools.check",
        summary="In a proposer's folder, validate a candidate as `tell` would, at no cost.",
        details="It runs on placeholder replies. The exit code is 2 if it would be refused.",
        example="check outbox/mine.py --replay",
        arguments=("FILE",),
        flags={"replay": "Also grade it on the search set, with the replies that the run has recorded."},
    ),
    Command(
        name="grade",
        function="proposer_tools.grade",
        summary="In a proposer's folder, grade an answer to a search example.",
        details=_ABOUT_TEXT,
        example="grade file/0007 'flat tyre'",
        arguments=("EXAMPLE", "TEXT"),
        takes_text=True,
    ),
    Command(
        name="tokens",
        function="proposer_tools.tokens",
        summary="In a proposer's folder, count the tokens of a prompt.",
        details=_ABOUT_TEXT,
        example="tokens scratch/prompt.txt",
        arguments=("TEXT",),
        takes_text=True,
    ),
    Command(
        name="retrieve",
        function="proposer_tools.retrieve",
        summary="In a proposer's folder, search the corpus as a harness would.",
        details=_ABOUT_TEXT,
        example="retrieve 'two trains' k=5",
        arguments=("TEXT",),
        takes_text=True,
        own_settings={
            "k=N": "How many entries.",
            "method=NAME": "bm25 or dense.",
            "field=NAME": "problem or solution.",
        },
    ),
    Command(
        name="probe",
        function="proposer_tools.probe",
        summary="In a proposer's folder, try a prompt on the frozen model.",
        details=f"It needs budget.probe_calls. {_ABOUT_TEXT} A .json file holds the arguments of ctx.llm.",
        example="probe 'What is 6 times 7?' max_tokens=20",
        arguments=("TEXT",),
        takes_text=True,
        own_settings={"max_tokens=N": "The longest reply.", "temperature=T": "By default the model's setting."},
    ),
    Command(
        name="drop",
        function="history.drop",
        summary="Set a candidate aside, so that the run goes on without it.",
        details="It is no longer evaluated, and cannot win. Its code and its traces stay.",
        example="drop 7",
        arguments=("CANDIDATE",),
        takes_run=True,
    ),
    Command(
        name="reads",
        function="history.reads",
        summary="Count the files that the proposer read, by iteration and kind.",
        example="reads runs/tickets",
        takes_run=True,
    ),
    Command(
        name="report",
        function="report.report",
        summary="Write a run's report as one HTML page.",
        example="report to=candidates.csv",
        takes_run=True,
        own_settings={
            "to=FILE": "Where to write it. .md, .csv and .json give the table, and .svg the plots.",
            "trace_mb=NUMBER": "The most megabytes of answers and traces in the page.",
            "port=NUMBER": "With --watch, the port to serve on.",
        },
        flags={"watch": "Serve the report on 127.0.0.1, and follow the run."},
    ),
    Command(
        name="export",
        function="exports.export",
        summary="Write a run's winner to a folder that works without the run, or as a patch or a branch.",
        example="export to=triage",
        takes_run=True,
        own_settings={
            "to=FOLDER": "A new or empty folder. By default it is under exports/. For an application, FILE.patch.",
            "branch=NAME": "Commit an application's winner to a new git branch.",
            "standalone=true": "Write a Python package that runs a harness without metaharness.",
            "dataset=NAME": "Which data set that package learns from, if the search had several.",
            "candidate=ID": "Export this candidate in place of the winner.",
        },
        settings_from="run",
    ),
    Command(
        name="predict",
        function="exports.predict",
        summary="Answer each row of a file with an export.",
        example="predict triage new-tickets.csv to=answers.csv",
        arguments=("FOLDER", "FILE"),
        own_settings={
            "to=FILE": "Where to write the answers, as .csv or .jsonl.",
            "data.input=COLUMN": "The column that holds the inputs.",
            "data.encoding=NAME": "The file's encoding, if it is not UTF-8.",
            "data.sheet=NAME": "Which sheet of a workbook to read.",
            "dataset=NAME": "Which data set the harness learns from, if its search had several.",
            "task.path=FILE": "The file that defines the harness's tools.",
        },
        settings_from="export",
        main_settings={"model=NAME": "Call another model than the search did.", **_CAP},
    ),
    Command(
        name="init",
        function="project.init",
        summary="Write a small project that has a task of its own, or a skill for your coding agent.",
        example="init my-project",
        optional_argument="DIR",
        flags={"skill": "Write only a skill, with which Claude Code or Codex runs a search. DIR is then . by default."},
        own_settings={"template=NAME": "Which project: sql (the default), extraction or support."},
    ),
    Command(
        name="ablation",
        function="studies.ablation",
        summary="Run the same search under each view of experience.",
        example="ablation proposer=claude-code budget.iterations=5",
        settings_from="study",
        main_settings=_STUDY,
    ),
    Command(
        name="compare",
        function="studies.compare",
        summary="Run the same search with each rival optimiser.",
        example="compare proposer=agent 'study.rivals=[gepa]'",
        settings_from="study",
        main_settings={**_STUDY, "study.rivals=[NAME]": "Any of best_of_n, puct, gepa and openevolve."},
    ),
    Command(
        name="test-ood",
        function="studies.test_unseen",
        summary="Score a classification run's winner and seeds on nine data sets that it never saw.",
        example="test-ood 'ood.data=[banking77,ag_news]'",
        takes_run=True,
        settings_from="run",
        main_settings={
            "ood.data=[NAME]": "The data sets to use.",
            "ood.examples=N": "The test examples of each.",
            **_CAP,
        },
    ),
    Command(
        name="corpus",
        function="machine.corpus",
        summary="Build the corpus that math harnesses retrieve from.",
        example="corpus corpus=open data=gsm8k",
        settings_from="corpus",
        main_settings={
            "corpus=NAME": "open, paper, or your own with corpus=file corpus.path=FILE.",
            "data=NAME": "The problems that the corpus must not give away.",
        },
    ),
    Command(
        name="doctor",
        function="machine.doctor",
        summary="Check, at no cost, that this machine can run a search.",
        details="Give it the settings of the search that you mean to run.",
        example="doctor profile=paper task=terminal",
        settings_from="search",
        main_settings=_SEARCH,
    ),
    Command(
        name="serve",
        function="machine.serve",
        summary="Serve the local model and embedder with OpenAI's API.",
        example="serve port=8001",
        own_settings={"host=ADDRESS": "By default 127.0.0.1.", "port=NUMBER": "By default 8000."},
        settings_from="server",
        main_settings={"model.name=NAME": "The model to load.", "embedder.name=NAME": "The embedder to load."},
    ),
    Command(
        name="completion",
        function="completion.print_script",
        summary="Print the script that makes a shell complete commands and settings.",
        details="SHELL is bash, zsh or fish. Load the script from your shell's start-up file.",
        example="completion bash >> ~/.bashrc",
        arguments=("SHELL",),
    ),
    Command(
        name="servers",
        function="servers.print_servers",
        summary="For scripts/stack: list the servers that the command which follows would need.",
        arguments=("COMMAND",),
        hidden=True,
    ),
]

COMMANDS = {command.name: command for command in _COMMANDS}
