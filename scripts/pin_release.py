"""Archives runs and exports of this version, so that tests can check that later versions still open them.

    python scripts/pin_release.py tests/releases/COMMIT [PROJECT ...]

Run it at the released commit. Each project becomes one archive, with a scripted model's replies. `terminal` needs
Docker and the Python of `.venv-terminal`, and `local` needs the local model.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The scripted model and the helpers come from the tests, which are not a package.
sys.path = [str(ROOT / "tests"), str(ROOT / "tests" / "tasks" / "terminal"), *sys.path]
from applications import GOOD_PROMPT, PLAIN_MAIN, write_files  # noqa: E402
from operators import operator  # noqa: E402
from scripted import Server  # noqa: E402
from support import DOCKER, DOWNLOADS, harness, tickets  # noqa: E402


def metaharness(*arguments: str) -> None:
    """Run the command in the current project, with a clean environment and a home folder next to the project."""
    home = Path("..", "home").resolve()
    env = {"PATH": os.defpath, **DOWNLOADS, **DOCKER, "HOME": str(home)}
    subprocess.run([sys.executable, "-m", "metaharness", *arguments], env=env, check=True)


def scripted_model(server: Server) -> list[str]:
    """Return the settings that make the scripted server the frozen model."""
    return ["model=openai", "model.name=scripted", f"model.base_url={server.url}/v1"]


def classification(server: Server) -> None:
    """Make a run that was searched under the default folder name, and then tested."""
    tickets("tickets", train=8, search=4, test=4)
    data = ["data=file", "data.path=tickets", "seeds=[zero_shot,few_shot_2,ace,nearest_neighbour]"]
    metaharness("search", *data, *scripted_model(server), "budget.iterations=1")
    metaharness("test")
    metaharness("export", "candidate=ace", "to=export")


def math(server: Server) -> None:
    """Make a run that stopped at its cap on tokens, with a seed half evaluated."""
    sizes = ["data.sample={search:4,test:4}", "model.max_tokens=20", "model.concurrency=1", "budget.iterations=1"]
    settings = ["task=math", "seeds=[bm25_1]", *scripted_model(server), *sizes]
    metaharness("search", "run=run", *settings, "budget.iterations=0")
    metaharness("search", "run=run", "seeds=[bm25_1,random_2]", "budget.iterations=1", "budget.tokens=1200")
    metaharness("export", "candidate=bm25_1", "to=export")


def custom(server: Server) -> None:
    """Make a run that is waiting for `tell`, with a candidate in the outbox."""
    metaharness("init", ".")
    settings = ["task=custom", "seeds=[seed.py]", "data.sample={search:3,test:3}", *scripted_model(server)]
    metaharness("ask", "run=run", "to=asked", *settings)
    Path("asked/outbox/handed.py").write_text(harness("ctx.llm(input)\nreturn 'SELECT 1'"))
    metaharness("export", "candidate=seed", "to=export")


def terminal(server: Server) -> None:
    """Make a run that was searched on one terminal task, and is not yet tested."""
    server.script = operator
    settings = ["task=terminal", "data.names=[greeting,make-folders]", "seeds=[minimal]", "budget.iterations=0"]
    metaharness("search", "run=run", *settings, *scripted_model(server))
    metaharness("export", "to=export")


def local(server: Server) -> None:
    """Make a run with the default model, which the command does not name."""
    metaharness("search", "run=run", "seeds=[few_shot_2]", "data.sample={search:2,test:2}", "budget.iterations=0")
    metaharness("test")
    metaharness("export", "to=export")


def application(server: Server) -> None:
    """Make a run of an application that has one candidate, and is not yet tested."""
    tickets("tickets", train=2, search=6, test=6)
    write_files("app", {"main.py": PLAIN_MAIN, "prompt.txt": "Name the colour.\n", "old.txt": "Remove me.\n"})
    settings = ["data=file", "data.path=tickets", "app.path=app", "app.entry=main:answer", "app.workers=1"]
    metaharness("ask", "run=run", "to=asked", *settings, *scripted_model(server))
    with chdir("asked"):
        metaharness("checkout", "original", "shots")
        Path("outbox/shots/prompt.txt").write_text(GOOD_PROMPT)
        Path("outbox/shots/old.txt").unlink()
    metaharness("tell", "run")
    shutil.rmtree("asked")


_PROJECTS = (classification, math, custom, terminal, local, application)
PROJECTS = {make_project.__name__: make_project for make_project in _PROJECTS}


def insert_placeholders(project: Path, server: Server) -> None:
    """Put placeholders in for the three values that differ between machines. The tests fill them in again."""
    placeholders = {str(project): "@PROJECT@", server.url: "@SERVER@", sys.executable: "@PYTHON@"}
    for file in project.rglob("*"):
        if file.is_file() and file.suffix != ".sqlite":
            content = file.read_bytes()
            for value, placeholder in placeholders.items():
                content = content.replace(value.encode(), placeholder.encode())
            file.write_bytes(content)


def pin(name: str, archive: Path) -> None:
    """Make one project in a temporary folder, and write it to `archive` with the requests that the model got."""
    with tempfile.TemporaryDirectory() as scratch, closing(Server()) as server:
        project = Path(scratch, "project").resolve()
        project.mkdir()
        make_project = PROJECTS[name]
        with chdir(project):
            make_project(server)
        (project / "paid.json").write_text(json.dumps(server.requests))
        shutil.rmtree(project / "__pycache__", ignore_errors=True)
        insert_placeholders(project, server)
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(project, arcname=".")


def main() -> None:
    destination = Path(sys.argv[1]).absolute()
    names = sys.argv[2:] or list(PROJECTS)
    for name in names:
        pin(name, destination / f"{name}.tar.xz")


if __name__ == "__main__":
    main()
