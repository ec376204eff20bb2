"""The settings and strategies that the property tests share."""

import json

from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, database=None, deadline=None)

# They often hold the characters that break a line of JSON: line ends, quotes, a NUL and half of a surrogate pair.
texts = st.text(st.characters() | st.sampled_from('\n\r\0\x85\u2028 "\\\ud800'))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda members: st.lists(members, max_size=3) | st.dictionaries(texts, members, max_size=3),
    max_leaves=5,
)


def through_json(value):
    """Return a value as it comes back from JSON, which joins two surrogates that stand together."""
    return json.loads(json.dumps(value))
