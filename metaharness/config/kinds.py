"""The stable names under which runs, exports and results store a `_target_`, so that its code may move.

When a class or function moves, change its path here and in `conf/`. Never change or reuse a name.
"""

import json
from pathlib import Path
from typing import Any

from metaharness.errors import UserError

PATHS = {
    "model.anthropic": "metaharness.models.anthropic.Anthropic",
    "model.local": "metaharness.models.local.Local",
    "model.openai": "metaharness.models.openai.OpenAICompatible",
    "embedder.local": "metaharness.models.embedders.SentenceTransformer",
    "embedder.openai": "metaharness.models.embedders.Endpoint",
    "executor.local": "metaharness.evaluation.executor.Local",
    "executor.ray": "metaharness.evaluation.cluster.Ray",
    "proposer.agent": "metaharness.proposers.agent.Agent",
    "proposer.claude_code": "metaharness.proposers.claude_code.ClaudeCode",
    "proposer.codex": "metaharness.proposers.codex.Codex",
    "proposer.command": "metaharness.proposers.command.Command",
    "proposer.tune": "metaharness.proposers.tune.Tune",
    "sandbox.auto": "metaharness.sandbox.local.best_available",
    "sandbox.docker": "metaharness.sandbox.containers.Docker",
    "sandbox.landlock": "metaharness.sandbox.local.Landlock",
    "sandbox.none": "metaharness.sandbox.local.Unconfined",
    "sandbox.stack": "metaharness.sandbox.containers.Stack",
    "task.classification": "metaharness.tasks.classification.task.Classification",
    "task.custom": "metaharness.tasks.custom.task.Custom",
    "task.math": "metaharness.tasks.math.task.Math",
    "task.terminal": "metaharness.tasks.terminal.task.Terminal",
    "corpus.recipe": "metaharness.tasks.math.corpora.recipe",
    "corpus.beside_the_data": "metaharness.tasks.math.corpora.beside_the_data",
    "corpus.file": "metaharness.tasks.math.corpora.File",
    "corpus.hub": "metaharness.tasks.math.corpora.Hub",
    "corpus.listed": "metaharness.tasks.math.corpora.Listed",
    "data.file": "metaharness.data.sources.user_files",
    "data.published": "metaharness.data.sources.published",
    "data.classification.files": "metaharness.tasks.classification.public.from_files",
    "data.classification.hub": "metaharness.tasks.classification.public.from_hub",
    "data.classification.starter": "metaharness.tasks.classification.task.starter",
    "data.math.aime": "metaharness.tasks.math.data.aime",
    "data.math.file": "metaharness.tasks.math.data.user_files",
    "data.math.gsm8k": "metaharness.tasks.math.data.gsm8k",
    "data.math.imo_answerbench": "metaharness.tasks.math.data.imo_answerbench",
    "data.math.math500": "metaharness.tasks.math.data.math500",
    "data.math.multi_step": "metaharness.tasks.math.data.multi_step",
    "data.math.one_step": "metaharness.tasks.math.data.one_step",
    "data.math.paper": "metaharness.tasks.math.data.paper",
    "data.math.svamp": "metaharness.tasks.math.data.svamp",
    "data.terminal.folder": "metaharness.tasks.terminal.data.folder",
    "data.terminal.registered": "metaharness.tasks.terminal.data.registered",
    "data.terminal.starter": "metaharness.tasks.terminal.data.starter",
}
# Format 1 stored module paths. This file gives the kind of each, and must never change.
_FORMAT_1_KINDS: dict[str, str] = json.loads(Path(__file__).with_name("format_1_kinds.json").read_bytes())


def to_stored(settings: Any) -> Any:
    """Return settings with a `_kind_` in place of each shipped `_target_`. A user's own `_target_` stays."""
    if not isinstance(settings, dict):
        return settings
    stored = {key: to_stored(value) for key, value in settings.items()}
    for kind, path in PATHS.items():
        if stored.get("_target_") == path:
            del stored["_target_"]
            return {"_kind_": kind, **stored}
    return stored


def from_stored(stored: Any) -> Any:
    """Return stored settings of any format, with each `_target_` naming where its code is today."""
    if not isinstance(stored, dict):
        return stored
    settings = {key: from_stored(value) for key, value in stored.items()}
    kind = settings.pop("_kind_", None)
    if kind is None:
        if "_target_" in settings:
            settings["_target_"] = current_path(settings["_target_"])
        return settings
    if kind not in PATHS:
        raise UserError(f"These settings use {kind}, which came with a newer metaharness: upgrade to open them.")
    return {"_target_": PATHS[kind], **settings}


def current_path(target: str) -> str:
    """Return where the code is today that a `_target_` of format 1 named. Any other `_target_` is left as it is."""
    return PATHS[_FORMAT_1_KINDS[target]] if target in _FORMAT_1_KINDS else target
