"""Prints the queue of the ticket that is given as an argument."""

import sys

from triage.pipeline import route

print(route(" ".join(sys.argv[1:])))
