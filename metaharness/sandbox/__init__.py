"""Confines code that a model wrote.

`base` defines `Policy`, which says what a command may use, and the `Sandbox` protocol. There are two kinds of back end:

- Those in `local` start a `supervisor` process. Its child restricts itself with `kernel`, which uses `landlock` and
  seccomp, and then runs the command.
- Those in `containers` start a `container_runner` process. It creates a container, in which `container_entry` starts
  the same supervisor.
"""
