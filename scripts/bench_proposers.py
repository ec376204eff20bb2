"""Times a search with one proposer and with three, where a turn takes as long as its evaluation.

python scripts/bench_proposers.py

The model is a scripted server with a fixed latency, and the proposer is a script that sleeps and then writes a harness.
"""

import tempfile
from contextlib import chdir
from pathlib import Path

from bench_throughput import BARE_HARNESS, METAHARNESS, prepare, time_command

ITERATIONS = 12
EXAMPLES = 16
TURN_SECONDS = 4
PROPOSER_SCRIPT = f"""import os, time
time.sleep({TURN_SECONDS})
mark = os.environ["METAHARNESS_ITERATION"]
open(f"outbox/c{{mark}}.py", "w").write({BARE_HARNESS!r}.replace("llm(input)", f"llm(input + ' {{mark}}')"))
"""


def seconds_of_search(proposers: int, calls_at_once: int) -> float:
    """Validation takes one round of calls, and the rest of the examples take another."""
    settings = prepare(BARE_HARNESS, examples=EXAMPLES, at_once=calls_at_once, latency=TURN_SECONDS / 2)
    settings += ["seeds=[mine.py]", "racing=false", "budget.candidates=1", f"budget.iterations={ITERATIONS}"]
    settings += ["proposer=command", "proposer.command=python propose.py", f"budget.proposers={proposers}"]
    return time_command(*METAHARNESS, "search", *settings, f"run=run-{proposers}-{calls_at_once}").total_seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("propose.py").write_text(PROPOSER_SCRIPT)
        alone = seconds_of_search(1, EXAMPLES)
        print(f"1 proposer: {alone:.1f} s")
        for room in (3, 1):
            seconds = seconds_of_search(3, room * EXAMPLES)
            print(
                f"3 proposers, with room for {room} evaluation(s) at once: {seconds:.1f} s, "
                f"{alone / seconds:.2f} times sooner"
            )


if __name__ == "__main__":
    main()
