"""The real local model."""

import asyncio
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

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT = "ibm-granite/granite-4.0-350m"
UNSET = ["TASK", "DATA", "MODEL", "PROPOSER", "BUDGET", "PROFILE"]  # Whatever the developer's .env says.


@pytest.fixture(autouse=True)
def downloads(clean_room):
    os.environ.update(DOWNLOADS)


def ask(text, **options):
    return Request(**{"messages": [{"role": "user", "content": text}], "max_tokens": 10, "temperature": 0, **options})


def replies(requests, seeds=None, **settings):
    """All at once, so that they share batches and prefixes. With `seeds`, one after another."""

    async def complete():
        model = Local(**{"name": NAME, "device": "cpu", **settings})
        try:
            await model.open()
            with pytest.raises(Rejected, match="maximum context length"):
                await model.complete(ask("word " * 40_000), 0)
            if seeds:
                return [await model.complete(request, seed) for request, seed in zip(requests, seeds, strict=True)]
            return await asyncio.gather(*(model.complete(request, 0) for request in requests))
        finally:
            await model.close()

    return [completion.reply for completion in asyncio.run(complete())]


@pytest.mark.parametrize("name", [NAME, pytest.param(DEFAULT, marks=pytest.mark.full)])
def test_batches_and_shared_prefixes_change_no_reply(name):
    from transformers import pipeline

    plain = pipeline("text-generation", name, dtype="float32", device="cpu")
    texts = ["Answer briefly. What is the capital of France?", "Answer briefly. Name a colour.", "Count to five."]
    alone = [plain(ask(text).messages, max_new_tokens=10, do_sample=False) for text in texts]
    batched = replies([ask(text) for text in texts], name=name, precision="fp32")
    assert [reply.text for reply in batched] == [each[0]["generated_text"][-1]["content"] for each in alone]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_each_engine_keeps_to_choices_stops_limits_and_seeds(precision):
    question = "What is the capital of France?"
    requests = [
        ask(question),
        ask(question, choices=["aardvark", "Paris", "zebra crossing"]),
        ask(question, stop=["France"]),
        ask(question, max_tokens=3),
        *[ask("Write a poem.", temperature=1.5)] * 3,
    ]
    plain, chosen, stopped, cut, *poems = replies(requests, [0, 0, 0, 0, 1, 1, 2], precision=precision)
    assert plain.text.startswith("The capital of France is Paris")
    assert (chosen.text, stopped.text, stopped.finish_reason) == ("Paris", "The capital of ", "stop")
    assert (cut.text, cut.finish_reason, cut.completion_tokens) == ("The capital of", "length", 3)
    assert poems[0].text == poems[1].text != poems[2].text


def test_a_corpus_in_8_bits_gets_nearly_the_same_vectors_in_the_same_order():
    texts = [entry.problem for entry in multi_step.corpus()[:40]]

    async def both():
        embedder = SentenceTransformer(name="sentence-transformers/all-MiniLM-L6-v2", corpus_precision="int8")
        with closing(Embeddings(embedder, None, Path("vectors.sqlite"))) as embeddings:
            quick, exact = await embeddings.of_corpus(texts), (await embedder.embed(texts))[0]
        await embedder.close()
        return (quick * exact).sum(axis=1)

    similarities = asyncio.run(both())
    assert 0.995 < similarities.min() < 0.99999


def test_precision_is_part_of_the_identity_and_none_means_fp32():
    assert Local(name=NAME).identity == {"provider": "local", "name": NAME}
    assert Local(name=NAME, precision="auto", device="cpu").identity["precision"] == "int8"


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
        done = subprocess.run([*command, *(f"{name}=" for name in UNSET)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    searched = make("search", "ARGS=" + " ".join(f"'{each}'" for each in settings.split()))
    assert f"{evaluated} of {evaluated} candidates evaluated" in searched
    assert "make test-heldout" in searched
    assert "Verdict: " in make("test-heldout", "ARGS=")
