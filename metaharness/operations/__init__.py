"""What the commands do. Each operation takes a `Config`, and the command line and the Python API both call it."""
