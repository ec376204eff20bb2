"""A search that every optimiser can improve, with one scripted model that proposes for all of them."""

import re
from itertools import count
from pathlib import Path

from scripted import Say, text_of
from support import harness, tickets


def repeating(times):
    """Return a harness that repeats its input in the prompt, which makes the scripted model right more often."""
    return harness("return ctx.llm(f'{input} ' * TIMES).text", head=f"TIMES = {times}")


def proposal_of(times, body):
    """Return a reply to a rival that proposes `repeating(times)`, in the form that the rival asks for."""
    if "SEARCH" in text_of(body):  # OpenEvolve asks for an edit, and the others for a whole file.
        line = re.findall(r"TIMES = \d+$", text_of(body), re.MULTILINE)[-1]
        return f"<<<<<<< SEARCH\n{line}\n=======\nTIMES = {times}\n>>>>>>> REPLACE"
    return f"Here:\n```python\n{repeating(times)}```"


def prepare_improving_search(proposer_model):
    """Write the data and a seed, script the proposer's model, and return the settings of the search.

    A rival's proposal repeats its input twice more than the last did, and so scores higher. The agent's first proposal
    has a perfect score.
    """
    repetitions = count(3, 2)

    def script(body):
        if body.get("tools"):  # Only the agent has tools.
            has_written = len(body["messages"]) > 2
            if has_written:
                return "Done."
            return Say("", tools=[("write", {"path": "outbox/a.py", "content": repeating(9)})])
        return proposal_of(next(repetitions), body)

    proposer_model.script = script
    tickets("tickets", search=9)
    Path("seed.py").write_text(repeating(1))
    return ["seeds=[seed.py]", "proposer=agent", *proposer_model.openai, "budget.iterations=3", "budget.candidates=1"]
