"""Model-written summaries of traces, for `view=summaries`."""

import json
from collections.abc import Sequence

from metaharness.errors import Outage, Rejected
from metaharness.evaluation.evaluate import run_concurrently
from metaharness.models.gateway import Gateway, Scope
from metaharness.runs.experience import Experience, read_outcomes
from metaharness.runs.records import Candidate, Outcome
from metaharness.runs.trace import read_trace, trace_path
from metaharness.runs.views import SUMMARY
from metaharness.storage import write_atomically

_MISSES, _HITS = 12, 4
_PROMPT = (
    "Below are a harness, which is code around a language model, and some of its traces. In at most 300 words, tell "
    "an engineer who cannot see them what it does well, how it fails and why. Quote no example."
)


async def summarise(experience: Experience, gateway: Gateway) -> None:
    """Give one to each evaluated candidate that lacks it."""
    lacking = [each for each in experience.candidates() if not (experience.folder(each) / SUMMARY).exists()]
    await run_concurrently(
        _write(experience, each, gateway) for each in lacking if read_outcomes(experience.folder(each))
    )


async def _write(experience: Experience, candidate: Candidate, gateway: Gateway) -> None:
    folder = experience.folder(candidate)
    outcomes = read_outcomes(folder)
    misses, hits = ([each for each in outcomes if (each.score >= 1) == hit] for hit in (False, True))
    traces = [
        json.dumps(list(read_trace(trace_path(folder, each.dataset, each.example, each.trial))), ensure_ascii=False)
        for each in [*_spread(misses, _MISSES), *_spread(hits, _HITS)]
    ]
    for room in (4000, 1000, 250):  # Characters of each trace, until the prompt fits the window.
        parts = [_PROMPT, experience.source(candidate)[: 8 * room], f"It got {len(hits)} of {len(outcomes)} right."]
        parts += [text if len(text) <= room else f"{text[: room // 2]} [...] {text[-room // 2 :]}" for text in traces]
        content = "\n\n".join(parts).encode(errors="replace").decode()
        length = max(512, gateway.provider.settings.max_tokens)
        request = gateway.request({"messages": [{"role": "user", "content": content}], "max_tokens": length})
        try:
            done = await gateway.complete(request, Scope("summary").key(gateway.provider.identity, request))
        except Rejected as error:
            refusal = error
        else:
            return write_atomically(folder / SUMMARY, done.reply.text.encode(errors="replace"))
    raise Outage(f"No summary of {candidate.label} could be written ({refusal}). Choose another proposer.model.")


def _spread(outcomes: Sequence[Outcome], most: int) -> Sequence[Outcome]:
    """So that every data set has a share."""
    return outcomes[:: -(-len(outcomes) // most) or 1]
