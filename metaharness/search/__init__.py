"""The search. `loop.py` is Algorithm 1 of the paper, and `search.py` has the `ask` and `tell` that it calls."""
