"""Helpers for the tests of applications."""

import json
import subprocess
import textwrap
from pathlib import Path

from support import read_lines

MAIN = """\
from pathlib import Path

from openai import OpenAI

client = OpenAI()


def answer(ticket):
    prompt = Path(__file__).with_name("prompt.txt").read_text() + ticket
    reply = client.chat.completions.create(model="scripted", messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content
"""
# It imports no SDK, and so starts in a tenth of the time.
PLAIN_CLIENT = """\
import json, os, time, urllib.request


def llm(prompt, model="scripted"):
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": prompt}]}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""
PLAIN_MAIN = PLAIN_CLIENT + '\n\ndef answer(ticket):\n    return llm(open("prompt.txt").read() + ticket)\n'
# The scripted model is always right once a prompt shows this many tickets.
GOOD_PROMPT = "".join(f"ticket {number}\n" for number in range(8))


def write_files(folder, files):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())


def git(*words, folder="app"):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.run(["git", *identity, *words], cwd=folder, capture_output=True, text=True, check=True).stdout


def commit_all(folder="app"):
    git("init", "-q", "-b", "main", folder=folder)
    git("add", "-A", folder=folder)
    git("commit", "-qm", "Start", folder=folder)


class AppUser:
    """A `User` whose application is in `app/`."""

    def __init__(self, user):
        self.user = user
        self.settings = ["app.path=app", "app.entry=main:answer", "app.workers=2"]

    def write(self, main=PLAIN_MAIN, **files):
        write_files("app", {"main.py": main, "prompt.txt": "Name the colour.\n", **files})

    def answering(self, body, head=""):
        """Write an application whose function has this body, and can call `llm`."""
        function = "def answer(ticket):\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")
        self.write(f"{PLAIN_CLIENT}\n{textwrap.dedent(head)}\n\n{function}\n")

    def words(self, *overrides):
        return [*self.user.data, *self.user.model, *self.settings, *overrides, "--json"]

    def eval(self, *overrides):
        return self.user("eval", "original", *self.words(*overrides))

    def search(self, *overrides):
        return self.user("search", *self.words("run=run", "budget.iterations=0", *overrides))

    def ask(self, *overrides):
        """Prepare an iteration, and return its outbox."""
        return Path(self.user("ask", *self.words("run=run", *overrides)).json["folder"], "outbox")

    def tell(self):
        """Return the new candidates, by name."""
        return {candidate["name"]: candidate for candidate in self.user("tell", "run", "--json").json["candidates"]}

    def hand_in(self, files, *overrides):
        """Have a candidate with these files evaluated, and return it."""
        write_files(self.ask(*overrides) / "mine", files)
        return self.tell()["mine"]


def answers(result):
    """Return the answer to each example of an evaluation, or else its error."""
    found = []
    for file in sorted(Path(result["folder"], "traces", "file").glob("0*.jsonl")):
        by_kind = {event["event"]: event for event in read_lines(file)}
        found.append(by_kind["error"]["text"] if "error" in by_kind else by_kind["result"]["answer"])
    return found


def first_answer_as_json(result):
    assert result["failed"] == 0, answers(result)[0]
    return json.loads(answers(result)[0])
