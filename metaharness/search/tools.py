"""The host's side of a proposer's tools: `check`, `retrieve`, `tokens`, `grade` and `probe`.

They touch only training and search examples and the masked corpus, and show nothing that the run's view withholds.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from metaharness import source
from metaharness.apps.changes import checked_change
from metaharness.apps.pool import app_workers_of
from metaharness.data.dataset import Dataset, Item
from metaharness.errors import BudgetSpent, NotReady, Outage, Rejected, UserError, last_line
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.limits import HarnessFailure
from metaharness.harness import read_json
from metaharness.harness.context import as_request
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost
from metaharness.proposers import mailbox
from metaharness.proposers.workspace import Workspace
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.history import History
from metaharness.runs.records import Proposal
from metaharness.runs.trace import Trace
from metaharness.search import checking, outbox
from metaharness.search.settings import SearchPlan
from metaharness.search.validation import Validator
from metaharness.tasks.base import Attempt

Json = dict[str, Any]

_PROBE_PAYER = "probes"
_MAX_REQUEST_BYTES = 8 * source.MAX_BYTES


def probes_made(gateway: Gateway) -> int:
    return gateway.meter.by_payer().get(_PROBE_PAYER, Cost()).calls


@dataclass
class ProposerTools:
    run: History
    evaluator: Evaluator
    plan: SearchPlan
    _probes_in_flight: int = 0

    @asynccontextmanager
    async def serving(self, workspace: Workspace) -> AsyncIterator[None]:
        """Answer the requests that a proposer leaves in its workspace, one at a time, until the block ends."""
        mailbox.open_in(workspace.folder)
        server = asyncio.create_task(self._serve(workspace))
        try:
            yield
        finally:
            server.cancel()
            await asyncio.wait([server])
        if not server.cancelled():
            server.result()

    async def answer(self, request: Mapping[str, Any]) -> Json:
        """Return a tool's answer, or raise `UserError`."""
        try:
            match request:
                case {"tool": "check", "name": str(name), "candidate": dict(candidate), "replay": bool(replay)}:
                    return await self._check(name, candidate, replay=replay)
                case {"tool": "retrieve", "arguments": dict(arguments)}:
                    return await self._retrieve(arguments)
                case {"tool": "tokens", "text": str(text)}:
                    return await self._count_tokens(text)
                case {"tool": "grade", "example": str(example), "answer": str(answer)}:
                    return await self._grade(example, answer)
                case {"tool": "probe", "arguments": dict(arguments)}:
                    return await self._probe(arguments)
        except (Rejected, HarnessFailure) as error:
            raise UserError(f"It was refused: {error}.") from error
        except BudgetSpent as cap:
            raise UserError(f"The search has reached {cap}, so this cannot be paid for.") from cap
        raise UserError("That is no request for a tool.")

    async def _serve(self, workspace: Workspace) -> None:
        try:
            while True:
                await asyncio.sleep(mailbox.POLL_SECONDS)
                for file in mailbox.unanswered_requests(workspace.folder):
                    mailbox.write_answer(workspace.folder, file, await self._answer_file(file, workspace))
        finally:
            mailbox.close_in(workspace.folder)

    async def _answer_file(self, file: Path, workspace: Workspace) -> Json:
        try:
            request = dict(json.loads(outbox.read_bytes(file, _MAX_REQUEST_BYTES)))
        except (source.InvalidSource, ValueError, TypeError, RecursionError):
            return {"error": "The request cannot be read, or is too large."}
        workspace.transcript.add("host tool", tool=str(request.get("tool"))[:20])
        try:
            return {"value": await self.answer(request)}
        except (UserError, Outage) as error:
            return {"error": str(error)}
        except Exception as error:  # As from a user's own task. The turn is paid for, so it goes on.
            details = f": {error}" if self.plan.view == "full" else ""
            return {"error": f"The tool failed with {type(error).__name__}{details}"}

    async def _check(self, name: str, candidate: Json, *, replay: bool) -> Json:
        if replay:
            self._require_full_view()
        validator = Validator(self.run, self.evaluator, self.plan.view, find_fault=checking.find_fault)
        try:
            proposal = Proposal(name, self._files_of(candidate), origin="check")
        except source.InvalidSource as error:
            return {"status": "invalid", "reason": str(error), "flags": []}
        proposal = await validator.validate(proposal, siblings=[], max_candidates=1)
        status = "valid" if proposal.accepted else proposal.status
        answer: Json = {"status": status, "reason": proposal.reason, "flags": list(proposal.flags)}
        if replay and status != "invalid":
            answer["replay"] = await checking.replay(self.evaluator, proposal.files)
        return answer

    def _files_of(self, candidate: Json) -> HarnessFiles:
        app_workers = app_workers_of(self.evaluator)
        match candidate:
            case {"source": str(code)} if app_workers is None:
                return HarnessFiles(source.decode(code.encode(errors="replace")))
            case {"files": dict(changed), "deleted": list(deleted)} if app_workers:
                application = app_workers.application
                return checked_change(changed, deleted, application.original, application.editable)
        raise source.InvalidSource("it is not the kind of candidate that this run takes")

    async def _retrieve(self, arguments: Json) -> Json:
        search_corpus = self.evaluator.task.services(self._attempt(None)).get("corpus.search")
        if search_corpus is None:
            raise UserError("This task has no corpus.")
        try:
            return {
                "hits": await search_corpus({"k": 3, "method": "bm25", "field": "problem", "filters": {}} | arguments)
            }
        except NotReady as error:
            raise UserError("The corpus is not embedded until a candidate needs that: use method=bm25.") from error

    async def _count_tokens(self, text: str) -> Json:
        gateway = self.evaluator.gateway
        return {"tokens": await gateway.count_tokens(gateway.request(as_request(text))), "window": gateway.window}

    async def _grade(self, example: str, answer: str) -> Json:
        self._require_full_view()
        if self.evaluator.task.rehearsal_calls:
            raise UserError("This task grades the state of a container, and not an answer.")
        dataset, item = self._search_example(example)
        task = self.evaluator.task
        is_structured = task.takes_json_answers(dataset) and answer.lstrip().startswith(("{", "["))
        async with task.episode(dataset, item, self._attempt(item)) as episode:
            grade = await episode.grade(read_json(answer) if is_structured else answer)
        feedback = grade.feedback or last_line(grade.error)
        return {"score": grade.score, "feedback": feedback, "metrics": grade.metrics, "target": item.target_value}

    def _require_full_view(self) -> None:
        """Grades would give the targets away, one guess at a time."""
        if self.plan.view != "full":
            raise UserError(f"Under view={self.plan.view} the examples are withheld, and so is their grader.")

    def _search_example(self, key: str) -> tuple[Dataset, Item]:
        matches = [
            (dataset, item)
            for dataset in self.evaluator.datasets
            for item in dataset.items("search")
            if key in (item.id, f"{dataset.name}/{item.id}")
        ]
        if len(matches) != 1:
            raise UserError(f"{key!r} names no single search example: write DATASET/ID, as `failures` and `diff` do.")
        return matches[0]

    async def _probe(self, arguments: Json) -> Json:
        """A probe is never stored or replayed, so it cannot fetch a reply that the run holds."""
        gateway = self.evaluator.gateway.paid_by(_PROBE_PAYER)
        used = probes_made(gateway) + self._probes_in_flight
        if used >= self.plan.probe_calls:
            raise UserError(f"No probe is left: this search allows budget.probe_calls={self.plan.probe_calls}.")
        with suppress(TypeError, LookupError, AttributeError):  # The gateway then says what is wrong with it.
            arguments = as_request(arguments)
        self._probes_in_flight += 1
        try:
            reply = await gateway.sample(arguments)
        finally:
            self._probes_in_flight -= 1
        return {"reply": vars(reply), "probes_left": self.plan.probe_calls - used - 1}

    def _attempt(self, item: Item | None) -> Attempt:
        attempt = Attempt(self.evaluator.seed, Trace(None).add, self.evaluator.gateway, wait=False)
        return replace(attempt, item=item)
