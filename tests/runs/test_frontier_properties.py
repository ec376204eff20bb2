"""For any scores and contexts, the frontier holds the candidates that no other matches in both."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import seeded

from metaharness.runs.records import Candidate, Result, frontier

pytestmark = pytest.mark.fast

# A point is a number of right answers, out of five, and a number of context tokens.
point_lists = st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5)))


def candidate_at(index, point):
    right_answers, context_tokens = point
    result = Result(
        score=right_answers / 5,
        scores={},
        examples=5,
        trials=1,
        failed=0,
        truncated=0,
        calls=5,
        context_tokens=context_tokens,
        completion_tokens=0,
        learning_calls=0,
        learning_tokens=0,
    )
    return Candidate(id=index, name="candidate", iteration=0, origin="file", status="complete", result=result)


def dominates(point, other):
    right_answers, context_tokens = point
    other_right_answers, other_context_tokens = other
    return point != other and right_answers >= other_right_answers and context_tokens <= other_context_tokens


@seeded
@given(point_lists)
def test_the_frontier_is_the_undominated_points(points):
    members = frontier(candidate_at(index, point) for index, point in enumerate(points))
    undominated = {point for point in points if not any(dominates(other, point) for other in points)}
    assert [points[candidate.id] for candidate in members] == sorted(undominated, reverse=True)
