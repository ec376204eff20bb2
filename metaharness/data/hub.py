"""Streams data sets from the Hugging Face hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from metaharness.errors import UserError, require_extra
from metaharness.storage import cache_folder, write_atomically

PREFIX = "hf:"
# Each data set that a shipped setting names is read at its last commit before this day.
PINNED_ON = datetime(2026, 12, 26, tzinfo=UTC)
PINNED = {
    "AI-MO/NuminaMath-1.5",
    "KbsdJames/Omni-MATH",
    "MathArena/arxivmath-0126",
    "MathArena/arxivmath-1225",
    "SetFit/amazon_reviews_multi_en",
    "allenai/scitail",
    "cardiffnlp/tweet_eval",
    "nvidia/OpenMathReasoning",
    "yoonholee/math-corpus-combined",
    "zwhe99/DeepMath-103K",
}


@contextmanager
def stream(id: str, split: str, config: str | None = None) -> Iterator[Any]:
    """Open a split as an iterable of rows. `id` is OWNER/NAME or OWNER/NAME@REVISION.

    Any error inside the `with` block becomes a UserError that says the data set could not be read.
    """
    require_extra("hub", "datasets")
    import datasets

    datasets.logging.set_verbosity_error()
    datasets.disable_progress_bars()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # Otherwise each read is reported to a host that is not the hub.
    try:
        name, revision = _name_and_revision(id)
        yield datasets.load_dataset(name, config, split=split, revision=revision, streaming=True)
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"{id} on the hub has no column {error}: its layout is not the one expected.") from error
    except Exception as error:  # The library passes on whatever its HTTP client or Arrow raises.
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise UserError(f"Cannot read {id} from the hub ({cause}): check the id, the network and HF_TOKEN.") from error


def _name_and_revision(id: str) -> tuple[str, str | None]:
    if os.path.exists(id):
        return id, None
    name, _, revision = id.partition("@")
    if revision:
        return name, revision
    if name in PINNED:
        return name, _pinned_commit(name)
    return name, None


def _pinned_commit(name: str) -> str:
    """Return a data set's last commit before `PINNED_ON`.

    The answer is kept in the cache, so that a history that is rewritten later gives an error and not other data.
    """
    import huggingface_hub

    file = cache_folder() / "hub-revisions" / f"{PINNED_ON.date()}-{name.replace('/', '--')}"
    if not file.exists():
        newest_first = huggingface_hub.list_repo_commits(name, repo_type="dataset")
        earlier = [commit.commit_id for commit in newest_first if commit.created_at < PINNED_ON]
        if not earlier:
            raise UserError(f"{name} has no commit from before {PINNED_ON.date()}: name one, as in {name}@main.")
        write_atomically(file, earlier[0].encode())
    return file.read_text()
