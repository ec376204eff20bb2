"""Tests of the local model and the local embedder, with real weights."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support import DOWNLOADS, ROOT

from metaharness.errors import Rejected
from metaharness.models.base import Request
from metaharness.models.embedders import SentenceTransformer
from metaharness.models.embeddings import Embeddings
from metaharness.models.local import Local
from metaharness.tasks.math import multi_step

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
# These arguments to make override whatever the developer's .env sets.
EMPTY_VARIABLES = ["TASK=", "DATA=", "MODEL=", "PROPOSER=", "BUDGET=", "PROFILE="]


@pytest.fixture(autouse=True)
def downloads(clean_room):
    os.environ.update(DOWNLOADS)


def request_for(text, **options):
    return Request(**{"messages": [{"role": "user", "content": text}], "max_tokens": 10, "temperature": 0, **options})


def replies(requests, seeds=None, **settings):
    """Return the local model's replies, after checking that it rejects a prompt that is too long.

    The requests are sent together, so that they share batches and prefixes. With `seeds` they are sent in turn.
    """

    async def complete():
        model = Local(**{"name": SMALL_MODEL, "device": "cpu", **settings})
        try:
            await model.open()
            with pytest.raises(Rejected, match="maximum context length"):
                await model.complete(request_for("word " * 40_000), 0)
            if seeds:
                return [await model.complete(request, seed) for request, seed in zip(requests, seeds, strict=True)]
            return await asyncio.gather(*(model.complete(request, 0) for request in requests))
        finally:
            await model.close()

    return [completion.reply for completion in asyncio.run(complete())]


@pytest.mark.parametrize("name", [SMALL_MODEL, pytest.param(DEFAULT_MODEL, marks=pytest.mark.full)])
def test_batches_and_shared_prefixes_change_no_reply(name):
    from transformers import pipeline

    reference = pipeline("text-generation", name, dtype="float32", device="cpu")
    texts = ["Answer briefly. What is the capital of France?", "Answer briefly. Name a colour.", "Count to five."]
    expected = []
    for text in texts:
        [output] = reference(request_for(text).messages, max_new_tokens=10, do_sample=False)
        expected.append(output["generated_text"][-1]["content"])
    batched = replies([request_for(text) for text in texts], name=name, precision="fp32")
    assert [reply.text for reply in batched] == expected


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_each_engine_keeps_to_choices_stops_limits_and_seeds(precision):
    question = "What is the capital of France?"
    requests = [
        request_for(question),
        request_for(question, choices=["aardvark", "Paris", "zebra crossing"]),
        request_for(question, stop=["France"]),
        request_for(question, max_tokens=3),
        *[request_for("Write a poem.", temperature=1.5)] * 3,
    ]
    plain, chosen, stopped, cut, *poems = replies(requests, [0, 0, 0, 0, 1, 1, 2], precision=precision)
    assert plain.text.startswith("The capital of France is Paris")
    assert chosen.text == "Paris"
    assert stopped.text == "The capital of "
    assert stopped.finish_reason == "stop"
    assert cut.text == "The capital of"
    assert cut.finish_reason == "length"
    assert cut.completion_tokens == 3
    poem, with_the_same_seed, with_another_seed = poems
    assert with_the_same_seed.text == poem.text
    assert with_another_seed.text != poem.text


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_each_engine_follows_a_schema_and_gives_logprobs(precision):
    properties = {"city": {"enum": ["Lyon", "Paris"]}, "large": {"type": "boolean"}}
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    question = "What is the capital of France?"
    requests = [request_for(question, response_format=schema, max_tokens=60), request_for(question, logprobs=2)]
    structured, plain = replies(requests, precision=precision)
    assert json.loads(structured.text).keys() == {"city", "large"}
    assert "".join(entry["token"] for entry in plain.logprobs) == plain.text
    assert all(-3 < entry["logprob"] <= 0 for entry in plain.logprobs)  # Each is the likeliest token.
    first = plain.logprobs[0]
    assert len(first["top_logprobs"]) == (2 if precision == "fp32" else 0)


def test_a_corpus_in_8_bits_gets_nearly_the_same_vectors_in_the_same_order():
    texts = [entry.problem for entry in multi_step.corpus()[:40]]

    async def cosine_similarities():
        embedder = SentenceTransformer(name="sentence-transformers/all-MiniLM-L6-v2", corpus_precision="int8")
        with closing(Embeddings(embedder, None, Path("vectors.sqlite"))) as embeddings:
            in_8_bits = await embeddings.of_corpus(texts)
            exact, _ = await embedder.embed(texts)
        await embedder.close()
        return (in_8_bits * exact).sum(axis=1)

    similarities = asyncio.run(cosine_similarities())
    assert 0.995 < similarities.min() < 0.99999


def test_precision_is_part_of_the_identity_and_none_means_fp32():
    assert Local(name=SMALL_MODEL).identity == {"provider": "local", "name": SMALL_MODEL}
    assert Local(name=SMALL_MODEL, precision="auto", device="cpu").identity["precision"] == "int8"


@pytest.mark.parametrize(
    ("settings", "evaluated"),
    [
        ("data.sample={search:4,test:4} budget.iterations=1 budget.candidates=1", 4),
        pytest.param("", 19, marks=pytest.mark.full),
    ],
)
def test_make_search_and_make_test_heldout(tmp_path, settings, evaluated):
    def make(*words):
        command = ["make", "-s", "-C", ROOT, f"PYTHON={sys.executable}", f"RUN={tmp_path}/run", *words]
        done = subprocess.run([*command, *EMPTY_VARIABLES], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    searched = make("search", "ARGS=" + " ".join(f"'{setting}'" for setting in settings.split()))
    assert f"{evaluated} of {evaluated} candidates evaluated" in searched
    assert "make test-heldout" in searched
    assert "Verdict: " in make("test-heldout", "ARGS=")
