"""Runs one harness over examples, and scores it.

Start at `scoring.py`. It opens a `Session` for each data set, which talks through a `Connection` to a worker: the
process, inside the sandbox, in which the harness's code runs. The process outside is called the host.
"""
