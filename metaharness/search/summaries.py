"""Has a model summarise each candidate's traces, for `view=summaries`."""

import json
import math
from collections.abc import Sequence

from metaharness.concurrency import run_concurrently
from metaharness.errors import Outage, Rejected
from metaharness.models.gateway import Gateway, Scope
from metaharness.runs.experience import Experience
from metaharness.runs.records import Candidate, Outcome
from metaharness.runs.trace import read_trace, trace_path
from metaharness.runs.views import SUMMARY
from metaharness.shortening import without_middle
from metaharness.storage import write_atomically

_MISSES_SHOWN = 12
_HITS_SHOWN = 4
_TRACE_CHARACTERS = (4000, 1000, 250)  # Each is tried in turn, until the prompt fits the model's window.
_INSTRUCTION = (
    "Below are a harness, which is code around a language model, and some of its traces. In at most 300 words, tell "
    "an engineer who cannot see them what it does well, how it fails and why. Quote no example."
)


async def write_missing_summaries(experience: Experience, gateway: Gateway) -> None:
    """Write `summary.md` for each evaluated candidate that has none."""
    candidates = [
        candidate
        for candidate in experience.candidates()
        if not (experience.folder(candidate) / SUMMARY).exists() and experience.outcomes(candidate)
        if candidate.status != "pending"  # Another turn may be waiting for its evaluation.
    ]
    await run_concurrently(_write_summary(experience, candidate, gateway) for candidate in candidates)


async def _write_summary(experience: Experience, candidate: Candidate, gateway: Gateway) -> None:
    max_tokens = max(512, gateway.provider.settings.max_tokens)
    for trace_characters in _TRACE_CHARACTERS:
        prompt = _prompt(experience, candidate, trace_characters)
        request = gateway.request({"messages": [{"role": "user", "content": prompt}], "max_tokens": max_tokens})
        try:
            completion = await gateway.complete(request, Scope("summary").key(gateway.provider.identity, request))
        except Rejected as error:
            refusal = error
            continue
        write_atomically(experience.folder(candidate) / SUMMARY, completion.reply.text.encode(errors="replace"))
        return
    raise Outage(f"No summary of {candidate.label} could be written ({refusal}). Choose another proposer.model.")


def _prompt(experience: Experience, candidate: Candidate, trace_characters: int) -> str:
    outcomes = experience.outcomes(candidate)
    misses = [outcome for outcome in outcomes if outcome.score < 1]
    hits = [outcome for outcome in outcomes if outcome.score >= 1]
    code = experience.source(candidate)[: 8 * trace_characters]
    parts = [_INSTRUCTION, code, f"It got {len(hits)} of {len(outcomes)} right."]
    for outcome in [*_evenly_spaced(misses, _MISSES_SHOWN), *_evenly_spaced(hits, _HITS_SHOWN)]:
        path = trace_path(experience.folder(candidate), outcome.dataset, outcome.example, outcome.trial)
        trace = json.dumps(list(read_trace(path)), ensure_ascii=False)
        parts.append(without_middle(trace, trace_characters))
    return "\n\n".join(parts).encode(errors="replace").decode()  # A lone surrogate cannot be sent.


def _evenly_spaced(outcomes: Sequence[Outcome], at_most: int) -> Sequence[Outcome]:
    """Pick from the whole list, and not from its start, so that every data set has a share."""
    stride = max(1, math.ceil(len(outcomes) / at_most))
    return outcomes[::stride]
