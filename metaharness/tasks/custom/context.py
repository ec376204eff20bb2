"""What a user's grader or environment gets as `ctx`."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from metaharness.errors import BudgetSpent, Outage, Rejected, UserError
from metaharness.grading.judge import Judge
from metaharness.harness import ModelError, Reply
from metaharness.harness.context import Prompt, as_request
from metaharness.harness.values import as_json_text, as_text
from metaharness.models.gateway import Gateway, Scope
from metaharness.tasks.base import TrialCost
from metaharness.tasks.custom.definition import Score
from metaharness.tasks.custom.user_code import CallTimer


class TaskContext:
    """Gives the example's trace and environment, and the model that `task.judge` names.

    Its calls are cached, metered and capped. In an `async` function, await `llm` and `judge`.
    """

    def __init__(
        self, judge: Gateway | None, scope: Scope, record: Callable[..., None], cost: TrialCost | None = None
    ) -> None:
        """The seconds of each reply are added to `cost`, if the harness has to wait for them."""
        self.trace: Sequence[Mapping[str, Any]] = []  # The events of the example's trace, after its input.
        self.environment: Any = None  # The example's own instance of the task's environment.
        self._judge = judge
        self._scope = scope
        self._record = record
        self._cost = cost or TrialCost()
        self._timer = CallTimer(None)
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.current_thread()
        self._interruption: Exception | None = None
        self._judge_refusal = ""

    def llm(self, prompt: Prompt, **options: Any) -> Any:
        """Return the judge model's `Reply`. The arguments are those of a harness's `ctx.llm`."""
        return self._run(self._complete(as_request({"prompt": prompt, **options})))

    def judge(self, rubric: str, answer: Any, **facts: Any) -> Any:
        """Return a `Score` with partial credit by the rubric, and the reasons. The judge also sees the named facts."""
        return self._run(self._grade(rubric, answer, facts))

    async def _complete(self, arguments: dict[str, Any]) -> Reply:
        gateway = self._gateway()
        try:
            request = gateway.request(arguments)
            completion = await gateway.complete(request, self._scope.key(gateway.provider.identity, request))
        except Rejected as refusal:
            raise ModelError(str(refusal)) from None
        reply = completion.reply
        self._cost.add(completion.seconds or 0)
        self._record("judge", messages=request.messages, reply=reply.text, prompt_tokens=reply.prompt_tokens)
        return reply

    async def _grade(self, rubric: str, answer: Any, facts: Mapping[str, Any]) -> Score:
        shown = {name.replace("_", " ").capitalize(): as_text(fact) for name, fact in facts.items()}
        judge = Judge(self._gateway(), partial_credit=True)
        grade = await judge.grade(rubric, shown, as_json_text(answer), self._record)
        if grade.ungraded:
            self._judge_refusal = grade.feedback
        return Score(grade.score, grade.feedback)

    def _gateway(self) -> Gateway:
        if self._judge is None:
            raise UserError("The task's code calls a model, and none is set: add task.judge=anthropic, or another.")
        return self._judge

    def _run(self, call: Coroutine[Any, Any, Any]) -> Any:
        if threading.current_thread() is self._loop_thread:  # The caller is an async function.
            return self._noting_interruptions(call)
        return asyncio.run_coroutine_threadsafe(self._noting_interruptions(call), self._loop).result()

    async def _noting_interruptions(self, call: Coroutine[Any, Any, Any]) -> Any:
        try:
            with self._timer.paused():
                return await call
        except (Outage, BudgetSpent, UserError) as error:
            self._interruption = error
            raise


def new_timer(context: TaskContext, limit: float | None) -> CallTimer:
    """Return a timer for the next call of the user's code, which stands still while that waits for the model."""
    context._timer = CallTimer(limit)
    return context._timer


def raise_any_interruption(context: TaskContext) -> None:
    """An outage or a spent budget must leave the example pending, even if the user's code has caught it."""
    if context._interruption:
        raise context._interruption


def judge_refusal(context: TaskContext) -> str:
    """Return why the judge gave no score in a call of `judge`, or an empty string."""
    return context._judge_refusal
