"""Times a whole `eval` of zero-shot GSM8K on the local engine, and on another server of the same model.

    python scripts/bench_local.py PEER [--examples N]

`make bench` runs this. PEER is a program that controls the other server. `PEER start` starts an OpenAI-compatible
server and prints its base URL, and `PEER stop` stops it.
The peer's time leaves out the loading of its model, and the local engine's includes it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

from reproduce import empty_cache

from metaharness.heldout.statistics import gain_between
from metaharness.runs.experience import read_outcomes
from metaharness.runs.records import example_scores


def evaluate(examples: int, *model_settings: str) -> dict[str, Any]:
    """Run one `eval` with no cached reply. Return its result, with the "seconds" that the whole command took."""
    data_settings = ["task=math", "data=gsm8k", "corpus=none", f"data.sample.search={examples}"]
    decoding_settings = ["model.max_tokens=300", "model.concurrency=32"]
    settings = [*data_settings, *model_settings, *decoding_settings]
    command = [sys.executable, "-m", "metaharness", "eval", "zero_shot", *settings, "--json"]
    with empty_cache():
        start = time.perf_counter()
        completed = subprocess.run(command, check=True, stdout=subprocess.PIPE)
        result = json.loads(completed.stdout)
        result["seconds"] = time.perf_counter() - start
    return result


def evaluate_on_peer(peer: Path, examples: int) -> dict[str, Any]:
    """Start the peer's server, run one `eval` on it, and stop it again."""
    started = subprocess.run([peer, "start"], check=True, stdout=subprocess.PIPE, text=True)
    base_url = started.stdout.strip()
    try:
        return evaluate(examples, "model=openai", "model.name=granite", f"model.base_url={base_url}")
    finally:
        subprocess.run([peer, "stop"], check=True)


def describe(name: str, result: dict[str, Any]) -> str:
    """Return one line with the time, the reply tokens and the accuracy of an `eval`."""
    tokens = result["completion_tokens"] * result["examples"]
    return f"{name}: {result['seconds']:.1f} s, {tokens:,.0f} reply tokens, {result['score']:.1%} correct"


def compare(peer: Path, examples: int) -> None:
    """Evaluate on the local engine and on the peer, and print how their speed and their accuracy differ."""
    evaluate(examples=1)  # The first use downloads and converts the model, which must not be timed.
    local_result = evaluate(examples)
    peer_result = evaluate_on_peer(peer, examples)

    local_scores = example_scores(read_outcomes(Path(local_result["folder"])))
    peer_scores = example_scores(read_outcomes(Path(peer_result["folder"])))
    gain = gain_between([local_scores], [peer_scores])
    speedup = peer_result["seconds"] / local_result["seconds"]

    print(describe("the local engine", local_result))
    print(describe("the peer", peer_result))
    print(f"{examples} problems: {speedup:.2f} times the peer's rate")
    print(f"accuracy: {100 * gain.mean:+.1f} points ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("--examples", type=int, default=32)
    arguments = parser.parse_args()
    if not arguments.peer.is_file():
        sys.exit(f"error: {arguments.peer} is not a program: set PEER to one that starts a server of the local model.")
    peer = arguments.peer.absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        compare(peer, arguments.examples)


if __name__ == "__main__":
    main()
