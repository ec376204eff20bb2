"""What harnesses are searched for. A task joins data, a grader, seeds, and the services that a harness may call."""
