"""Hands a candidate over in a form that works without its run.

`folder` writes a harness for `serving`, which runs it in a sandbox. `standalone` writes one as a Python package,
from the files in `package/`. `patch` writes a change to an application.
"""
