"""A search over an application, from its original to a patch."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from applications import GOOD_PROMPT, PLAIN_MAIN, commit_all, first_answer_as_json, git, write_files
from scripted import COLOURS, calling_tools, text_of
from support import read_lines, tickets

import metaharness

GOOD = {"prompt.txt": GOOD_PROMPT, "HYPOTHESIS.md": "Examples help.\n--- a/main.py\n+++ b/main.py\n@@ -1 +1 @@\n"}
CHECK = "import main\nassert callable(main.answer)\n"


def test_from_the_original_to_a_patch_and_a_branch(app, user):
    tickets("tickets", search=12, test=30)
    app.write(**{"old notes.txt": "Remove me.\n", "windows.txt": b"a\r\nb\x0c\r\nc", "tests/test_it.py": CHECK})
    commit_all()
    outbox = app.ask("app.check=python tests/test_it.py")
    assert "main:answer" in (outbox.parent / "SKILL.md").read_text()
    with chdir(outbox.parent):
        assert user("checkout", "original", "shots").code == 0
    write_files(
        outbox / "shots", {**GOOD, "windows.txt": b"a\r\nb\x0c\r\nd", "new/__init__.py": "", "__pycache__/x": ""}
    )
    (outbox / "shots/old notes.txt").unlink()

    shots = app.tell()["shots"]
    assert shots["score"] == 1
    assert shots["parents"] == [1]
    assert shots["hypothesis"].startswith("Examples help.")
    stored = Path("run/experience/candidates/0002-shots/files")
    assert sorted(path.name for path in stored.rglob("*.*")) == ["__init__.py", "prompt.txt", "windows.txt"]
    assert "-Name the colour." in user("diff", "1", "2", "run", "--json").json["code"]
    assert "+Name the colour." in user("diff", "2", "1", "run", "--json").json["code"]

    verdict = user("test", "run", "--json").json
    assert verdict["verdict"] == "gain"
    assert verdict["baseline"] == "original"
    assert user("report", "run").code == 0

    index_before = Path("app/.git/index").read_bytes()
    assert user("export", "run", "to=better.patch", "branch=better", "--json").json == {
        "patch": "better.patch",
        "branch": "better",
    }
    assert Path("app/.git/index").read_bytes() == index_before
    assert git("status", "--porcelain", "--ignored") == ""
    message = git("log", "-1", "--format=%B", "better")
    assert "Examples help." in message
    assert f"{100 * verdict['gain']:+.1f} points ({100 * verdict['interval'][0]:+.1f} to" in message
    assert "context tokens 5 -> 18" in message
    assert git("rev-parse", "better~1") == git("rev-parse", "main")

    git("apply", "--index", "../better.patch")
    assert git("diff", "--cached", "better") == ""
    assert Path("app/prompt.txt").read_text() == GOOD_PROMPT
    assert Path("app/windows.txt").read_bytes() == b"a\r\nb\x0c\r\nd"
    assert not Path("app/old notes.txt").exists()
    assert "has changed since the search began" in user("export", "run", "to=again.patch").out
    assert "exists" in user("export", "run", "branch=better").mistake
    assert "to=FILE.patch" in user("export", "run", "to=folder").mistake


def test_an_application_inside_a_larger_repository_with_uncommitted_changes(app, user):
    app.write(**{"gone.txt": "x\n"})
    write_files(".", {"other/file.txt": "x\n"})
    commit_all(".")
    write_files("app", {"untracked.txt": "x\n"})
    Path("app/gone.txt").unlink()
    app.hand_in(GOOD)
    exported = user("export", "run", "to=better.patch", "branch=better").out
    assert "uncommitted changes" in exported
    subprocess.run(exported.splitlines()[1], shell=True, check=True)
    assert Path("app/prompt.txt").read_text() == GOOD_PROMPT
    git("checkout", "prompt.txt")
    assert git("diff", "--no-renames", "--name-status", "main", "better~1").split() == [
        "D",
        "app/gone.txt",
        "A",
        "app/untracked.txt",
    ]
    assert git("diff", "--name-only", "better~1", "better").split() == ["app/prompt.txt"]
    git("apply", "../better.patch")
    assert Path("app/prompt.txt").read_text() == GOOD_PROMPT


def test_each_kind_of_invalid_candidate_gets_its_reason(app):
    app.write(**{"tests/test_it.py": CHECK, "uv.lock": "x\n", "logo.png": b"\x89\0"})
    Path("secret.txt").write_text("hidden")
    table = {f"ticket {number}": COLOURS[number % 3] for number in range(6000, 6006)}
    candidates = {
        "test": {"tests/test_it.py": "\n"},
        "lock": {"uv.lock": "y\n"},
        "binary": {"prompt.txt": b"\xff"},
        "dotenv": {".env": "A=1\n"},
        "fails-check": {"main.py": "answer = 3\n"},
        "raises": {"main.py": "def answer(ticket):\n    return 1 / 0\n"},
        "comment": {"main.py": f"# A comment.\n{PLAIN_MAIN}"},
        "table": {"answers.json": json.dumps(table)},
        "link": {"a.txt": "a\n"},
        "pipe": {"a.txt": "a\n"},
    }
    outbox = app.ask("app.check=python tests/test_it.py")
    for name, files in candidates.items():
        write_files(outbox / name, files)
    (outbox / "link/prompt.txt").symlink_to(Path("secret.txt").absolute())
    (outbox / "linked-folder").symlink_to(Path("tickets").absolute())
    os.mkfifo(outbox / "pipe/prompt.txt")

    told = app.tell()
    reasons = {
        "test": "tests/test_it.py is outside app.editable",
        "lock": "uv.lock is outside app.editable",
        "binary": "is not UTF-8 text",
        "dotenv": "a file of secrets",
        "fails-check": "it fails app.check",
        "raises": "ZeroDivisionError",
        "comment": "the same code as 0001-original",
        "table": "it is a lookup table",
        "link": "prompt.txt is a link that leads out",
        "linked-folder": "it is a link",
        "pipe": "is not a regular file",
    }
    for name, reason in reasons.items():
        assert reason in told[name]["reason"], name
        assert told[name]["status"] in ("invalid", "duplicate")
    assert "hidden" not in Path("run/journal.jsonl").read_text()


def test_app_editable_names_what_may_change(app):
    app.write()
    outbox = app.ask("app.editable=[./*.txt,prompts/**]")
    write_files(outbox / "code", {"main.py": PLAIN_MAIN + "x = 1\n"})
    write_files(outbox / "prompts", {"prompt.txt": GOOD_PROMPT, "prompts/a/b.md": "b\n"})
    told = app.tell()
    assert "main.py is outside app.editable" in told["code"]["reason"]
    assert told["prompts"]["score"] == 1


def test_the_data_and_secrets_in_the_work_tree_reach_no_candidate_and_no_proposer(app, user):
    rows = [f"ticket {number} came in over the weekend,{COLOURS[number % 3]}\n" for number in range(60)]
    table = "input,target\n" + "".join(rows)
    files = {"data.csv": table, "backup/old.csv": table, ".env": "KEY=1\n", ".env.example": "KEY=\n", "built.txt": ""}
    app.write(**files, **{".gitignore": "built.txt\n"})
    Path("app/outside").symlink_to(Path("tickets").absolute())
    Path("app/inside").symlink_to("prompt.txt")
    commit_all()
    user.data = ["data=file", "data.path=data.csv"]
    app.settings = ["app.path=.", "app.entry=main:answer", "app.workers=2"]
    with chdir("app"):
        first = user("ask", *app.words("to=turn"))
        assert "backup/old.csv (a file that holds held-out examples)" in first.err
        original = Path(first.json["folder"], "experience/original")
        assert sorted(os.listdir(original)) == [".env.example", ".gitignore", "main.py", "prompt.txt"]
        assert user("ask", *app.words()).json == first.json, "its own outputs make it no other search"
    assert git("status", "--porcelain") == "?? turn/\n"


def test_a_run_goes_on_with_its_own_copy_of_the_files(app, user):
    app.write()
    app.search().json  # noqa: B018
    Path("app/main.py").write_text("broken")
    asked = user("ask", "run", "--json")
    assert "has changed since the search began, in main.py" in asked.err
    write_files(Path(asked.json["folder"], "outbox/mine"), GOOD)
    assert app.tell()["mine"]["score"] == 1
    assert "another app" in app.search("app.entry=main:llm").mistake


def test_a_proposer_in_the_sandbox_gets_the_files_and_the_application_s_interpreter(app, user):
    app.write(**{"src/package.py": "PLACE = 'the work tree'\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "app/.venv"], check=True)
    [packages] = Path("app/.venv").glob("lib/*/site-packages")
    write_files(
        packages, {"only_here.py": f"PROMPT = {GOOD_PROMPT!r}", "editable.pth": str(Path("app/src").absolute())}
    )
    proposer = user.proposer("""
        subprocess.run(["metaharness", "checkout", "1", "mine"], check=True)
        os.chdir("outbox/mine")
        open("src/package.py", "w").write("PLACE = ''")
        code = "import only_here, package; print(only_here.PROMPT + package.PLACE)"
        subprocess.run(["../../bin/app-python", "-c", code], stdout=open("prompt.txt", "w"), check=True)
        open("main.py", "a").write("import only_here, package\\nassert not package.PLACE\\n")
    """)
    app.search(*proposer).json  # noqa: B018
    assert user.top()["mine"]["score"] == 1
    assert "work tree" not in Path("run/experience/candidates/0002-mine/files/prompt.txt").read_text()


def test_our_own_agent_improves_an_application(app, user, mind):
    app.write()
    mind.script = calling_tools(("write", {"path": "outbox/mine/prompt.txt", "content": GOOD_PROMPT}))
    app.search("proposer=agent", *mind.openai, "budget.iterations=1", "budget.candidates=1").json  # noqa: B018
    assert user.top()["mine"]["score"] == 1
    assert len(mind.requests) == 2


def test_racing_stops_a_candidate_that_is_far_behind(app):
    tickets("tickets", search=90)
    app.write(**{"prompt.txt": GOOD_PROMPT})
    worse = app.hand_in({"main.py": PLAIN_MAIN.replace("+ ticket)", "+ ticket * 2) + '?'")})
    assert worse["status"] == "partial"


def test_from_python_with_a_grader_of_one_s_own(app, server):
    app.answering("return {'colour': llm(ticket['text'])}")
    examples = [metaharness.Example({"text": f"ticket {number}"}, COLOURS[number % 3]) for number in range(30)]

    def grade(answer, example):
        return isinstance(answer, dict) and answer["colour"] == example.target

    Path("propose.sh").write_text(
        "mkdir outbox/a; sed 's/llm(ticket\\[/llm(9 * ticket[/' experience/original/main.py > outbox/a/main.py"
    )
    settings = {
        "app": {"path": Path("app"), "entry": "main:answer", "workers": 2},
        "model": "openai",
        "model.name": "scripted",
        "model.base_url": f"{server.url}/v1",
        "proposer": "command",
        "proposer.command": "sh propose.sh",
        "budget.iterations": 1,
    }
    run = metaharness.search(metaharness.Task(examples=examples, grade=grade), settings=settings, progress=False)
    assert run.best.score == 1
    assert "+    return {'colour': llm(9 * ticket['text'])}" in run.export("better.patch").read_text()


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import no_such_package", "It needs the package no_such_package"),
        ("os.environ['CRM_TOKEN']", "'app.env=[CRM_TOKEN]'"),
        ("os.getenv('CRM_TOKEN').strip()", "'app.env=[CRM_TOKEN]'"),
        ("open('ignored/index.txt')", "grant it with 'app.readable=["),
        ("open('.env')", "grant the variables in it with app.env"),
        ("open(DATA)", "the task's data"),
        ("urllib.request.urlopen(URL)", "'app.hosts=[127.0.0.1:"),
        ("llm('hi', model='gpt-other')", "set model.name=gpt-other"),
        ("del llm\n    llm(ticket)", "in main.py, line"),
    ],
)
def test_an_original_that_fails_is_told_what_to_set_before_anything_is_spent(app, server, code, advice):
    head = f"DATA = {str(Path('tickets/test.jsonl').absolute())!r}\nURL = {server.url + '/health'!r}"
    app.answering(code.replace("\n    ", "\n"), head)
    write_files("app", {".gitignore": "ignored\n", "ignored/index.txt": "x", ".env": "A=1"})
    assert advice in app.search().mistake
    assert server.requests == []
    assert not Path("run").exists()


def test_an_original_that_hides_a_refusal_is_not_taken_for_a_control(app):
    app.answering("try:\n    return llm(ticket, model='other')\nexcept OSError:\n    return 'red'")
    assert "set model.name=other" in app.search().mistake


def test_an_original_that_cannot_read_a_placeholder_is_tried_on_real_replies(app, server):
    app.answering("return {'red': 'red', 'green': 'green', 'blue': 'blue'}[llm(ticket)]")
    assert app.search().code == 0
    assert len(server.requests) == 6
    shutil.rmtree("run")
    app.answering("return json.loads(llm(ticket))")
    assert "JSONDecodeError" in app.search().mistake


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["budget.iterations=1"], "`tune` has nothing to tune"),
        (["app.entry=main"], "is not MODULE:FUNCTION"),
        (["app.entry=mian:answer"], "correct app.entry"),
        (["app.entry=main:nothing"], "Correct app.entry"),
        (["app.command=true"], "give either app.entry"),
        (["app.path=nowhere"], "is not a folder"),
        (["app.python=nowhere/python"], "set app.python"),
        (["app.check=false"], "fails app.check"),
        (["app.env=[UNSET]"], "UNSET, which is not set"),
        (["app.env=[OPENAI_API_KEY]"], "it is set for you"),
        (["app.readable=[nowhere]"], "does not exist"),
        (["app.hosts=[https://example.com/a]"], "is not a host"),
        (["seeds=[zero_shot]"], "its own seed"),
    ],
)
def test_a_mistake_gets_one_line(app, server, settings, message):
    app.write()
    assert message in app.search(*settings).mistake
    assert server.requests == []


def test_an_application_that_is_too_large_is_refused(app):
    app.write(**{"weights.bin": bytes(51 << 20)})
    mistake = app.search().mistake
    assert "the largest being weights.bin" in mistake
    assert "50 MB" in mistake


def test_grants_work_are_recorded_and_stay_out_of_the_traces(app, user, server, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "s3cret/token")
    tickets("app/shared/tickets")
    user.data = ["data=file", "data.path=app/shared/tickets"]
    app.answering(
        """
        print(os.environ["CRM_TOKEN"], os.listdir("shared"))
        assert not os.access("shared/tickets/test.jsonl", os.F_OK) or cannot_open("shared/tickets/test.jsonl")
        assert json.load(urllib.request.urlopen(URL + "/health"))["data"]
        tunnel = http.client.HTTPConnection(*os.environ["HTTPS_PROXY"].rpartition("@")[2].split(":"))
        login = base64.b64encode(b"app:" + os.environ["OPENAI_API_KEY"].encode()).decode()
        tunnel.set_tunnel(URL.removeprefix("http://"), headers={"Proxy-Authorization": f"Basic {login}"})
        tunnel.request("GET", "/health")
        assert tunnel.getresponse().status == 200
        return llm(open("shared/index.txt").read() + os.environ["CRM_TOKEN"] + ticket)
        """,
        head=f"""
        import base64, http.client
        URL = {server.url!r}

        def cannot_open(path):
            try:
                open(path)
            except PermissionError:
                return True
        """,
    )
    write_files("app", {".gitignore": "shared\n", "shared/index.txt": GOOD_PROMPT})
    host = f"127.0.0.1:{server.port}"
    leaky = app.hand_in(
        {"main.py": "import os\nraise ValueError(os.environ['CRM_TOKEN'])\n"},
        *("app.env=[CRM_TOKEN]", "app.readable=[app/shared]", f"app.hosts=[{host}]"),
    )
    assert user.top()["original"]["score"] == 1
    assert leaky["reason"].endswith("ValueError: [redacted CRM_TOKEN]")
    started = read_lines("run/journal.jsonl")[0]
    assert started["granted"] == {
        "env": ["CRM_TOKEN"],
        "readable": [str(Path("app/shared").absolute())],
        "hosts": [host],
    }
    assert not [file for file in Path("run").rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]


def test_a_variable_that_is_set_and_read_but_not_granted_gets_a_warning(app):
    app.answering("return llm(os.getenv('STYLE', 'plain') + ticket)")
    write_files("app", {".env": "STYLE=formal\n"})
    assert "it reads STYLE, which you have set but not granted" in app.search().err
    app.eval("app.env=[STYLE]")
    assert text_of(app.user.server.requests[-1]).startswith("formal")


def test_an_editable_install_or_a_granted_folder_gives_away_no_secret_and_no_copy_of_the_data(app, user):
    rows = [f"ticket {number} came in over the weekend,{COLOURS[number % 3]}\n" for number in range(60)]
    table = "input,target\n" + "".join(rows)
    hidden = {
        **dict.fromkeys(["app/dump.csv", "library/copy.csv", "conf/backup.csv"], table),
        **dict.fromkeys(["secrets.yaml", "app/.env.local", "conf/.env.production", "conf/prod/.env"], "A=1"),
    }
    readable = {"library/__init__.py": "", "conf/prod/settings.txt": "x"}
    write_files(".", {**hidden, **readable, "data.csv": table, "app/.gitignore": "dump.csv\n.env.local\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    write_files(next(Path(".venv").glob("lib/*/site-packages")), {"editable.pth": str(Path.cwd())})
    head = f"""
        import library

        def can_read(path):
            try:
                return bool(open({str(Path.cwd())!r} + "/" + path))
            except PermissionError:
                return False
    """
    app.answering(f"return [path for path in {[*hidden, *readable]} if can_read(path)]", head)
    user.data = ["data=file", "data.path=data.csv", "data.sample={search:1}"]
    assert first_answer_as_json(app.eval("app.python=.venv", "app.readable=[conf]").json) == list(readable)
