"""The hidden `servers` command, which tells `scripts/stack` what to start for another command."""

from collections.abc import Sequence

from metaharness.cli.catalogue import COMMANDS
from metaharness.cli.invocation import Invocation
from metaharness.operations import stack
from metaharness.report.terminal import print_lines


def print_servers(command_name: str, words: Sequence[str], *, sweep: bool) -> None:
    """Print a line for each service that a command needs, and one for each variable that those need."""
    if command_name not in stack.COMMANDS_THAT_CALL_MODELS:
        return
    command = COMMANDS["search" if command_name == "up" else command_name]
    invocation = Invocation.parse(command, words)
    jobs = invocation.sweep_jobs() if sweep else [invocation]
    services = [service for job in jobs for service in stack.services_for(command_name, job.config.settings)]
    services = list(dict.fromkeys(services))
    variables = [f"{name}={value}" for name, value in stack.gpu_variables(services).items()]
    print_lines(*services, *variables)
