"""The run folder: its journal, its experience and its traces.

Reading a run needs nothing from `tasks`, so the commands that read one also work in a proposer's sandbox.
"""
