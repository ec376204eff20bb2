"""Judges a finished search on examples that it never saw.

`selection.py` fixes the winner and the baseline. `testing.py` then scores them on the test split, and returns the
`HeldOutResult` of `result.py`, which has the verdict.
"""
