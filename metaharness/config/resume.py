"""Works out the settings of a run that is opened again, perhaps by a later release and with more overrides."""

from collections.abc import Collection
from typing import Any

from metaharness.config.compose import Values

_NEVER_GAIN_KEYS = ("data.sets", "data.sample")  # A run must not gain a data set or a sample size from a new default.


def merge_values(stored: Values, before: Values, after: Values, given_keys: Collection[str]) -> Values:
    """Return a run's stored values, changed only where the new overrides change something.

    `before` is what the run's own overrides compose to today, and `after` is that with the new overrides on top. So a
    default that a later release has changed is equal in both, and does not reach the run. `given_keys` are the keys of
    the plain settings among the new overrides.
    """

    def merge(path: str, stored: Any, before: Any, after: Any, gains_new_defaults: bool) -> Any:
        if path in given_keys:
            return after
        if not all(isinstance(value, dict) for value in (stored, before, after)):
            return stored if after == before else after
        if after.get("_target_") != before.get("_target_"):  # The overrides choose another model, say.
            return after

        # A setting that a later release has added takes its default. But a new argument of a `_target_` is left out,
        # since the default in its code is how it behaved before it had that argument.
        if "_target_" in stored or path in _NEVER_GAIN_KEYS:
            gains_new_defaults = False
        merged = {key: value for key, value in stored.items() if key not in before}
        for key, value in after.items():
            inner_path = f"{path}.{key}" if path else key
            if key in stored and key in before:
                merged[key] = merge(inner_path, stored[key], before[key], value, gains_new_defaults)
                continue
            is_asked_for = inner_path in given_keys or key not in before or value != before[key]
            if is_asked_for or gains_new_defaults:
                merged[key] = value
        return merged

    merged_values: Values = merge("", stored, before, after, gains_new_defaults=True)
    return merged_values
