"""Searches over a user's own application, which runs unchanged and needs no import of ours.

- `work_tree` takes a snapshot of its files. A candidate is a change to that, which `changes` reads from an outbox.
- `application` says what it may use. `pool` keeps its processes, in each of which `driver` runs it in the sandbox.
- `server` is all the network that it has. Its model calls go to `calls`, which `dialects` help to put into the
  gateway's form, and its other connections go to `proxy`.
"""
