"""The lines that pass between the host and a worker, over the worker's standard input and output.

Each line is a job id, a space, and a JSON object. One job goes like this:

    host:    7 {"command": "solve", "input": "..."}
    worker:  7 {"call": "llm", "arguments": {...}}        any number of times
    host:    7 {"value": ...}  or  7 {"refused": "..."}   the answer to each call
    worker:  7 {"value": ...}  or  7 {"error": "..."}     the end of the job

A job ends in {"machine_fault": "..."} if it cannot be started.

The worker carries out `ping`, `load` and `learn` itself, as job 0. Each `solve` has a new id and runs in a fork,
which is a new one unless the host has released one.
The harness's code can write anything to these streams, so the host trusts nothing that it reads from them.
"""

import os

MESSAGE_BYTES = 32 << 20
LINE_BYTES = MESSAGE_BYTES + 1024  # A message and its job id.
OUTPUT_BYTES = 1 << 20  # Of the prints, the notes and the answer of one job.

MAIN_JOB = b"0"

# The host sends these in place of JSON to end a fork. After INTERRUPT, the fork first prints its stack.
STOP = b"stop"
INTERRUPT = b"interrupt"
# The host sends this in place of STOP if the fork is to wait for another example.
RELEASE = b"release"
# The host sends this to ask for the CPU time of a fork. The worker answers {"cpu_seconds": ..., "age": ...}.
CPU_TIME = b"cpu"


class Pipe:
    """Reads and writes lines over a pair of file descriptors. It blocks, and is for use inside the sandbox."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self.outgoing = outgoing
        self.unfinished_line = bytearray()

    def read(self) -> list[bytes]:
        """Read once, and return the lines that are now complete. Raise `EOFError` if the other end has closed."""
        chunk = os.read(self.incoming, 1 << 16)
        if not chunk:
            raise EOFError
        self.unfinished_line += chunk
        if b"\n" not in chunk:
            return []
        *lines, self.unfinished_line = self.unfinished_line.split(b"\n")
        return [bytes(line) for line in lines]

    def read_line(self) -> bytes:
        """Wait for a line, where the other end sends only one at a time."""
        lines: list[bytes] = []
        while not lines:
            lines = self.read()
        return lines[0]

    def write(self, line: bytes) -> None:
        unwritten = memoryview(line + b"\n")
        while unwritten:
            written_bytes = os.write(self.outgoing, unwritten)
            unwritten = unwritten[written_bytes:]
