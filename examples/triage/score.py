"""Prints the share of a file's tickets that are routed to the right queue."""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor

from triage.pipeline import route

with open(sys.argv[1], encoding="utf-8", newline="") as file:
    rows = list(csv.DictReader(file))
queues = ThreadPoolExecutor(8).map(route, [row["text"] for row in rows])
correct = sum(queue == row["label"] for queue, row in zip(queues, rows, strict=True))
print(f"{correct} of {len(rows)} tickets, or {correct / len(rows):.1%}")
