"""Takes out of a harness's error whatever could quote an example, for a view that shows no traces."""

import builtins
import re

from metaharness.runs.harness_files import HarnessFiles

_FRAME = re.compile(r'^  File "(?P<path>[^"\n]+)", line (?P<line>\d{1,6})', re.MULTILINE)
_EXCEPTION_NAME = re.compile(r"^(?:[\w.]+\.)?(\w+)(?::|$)", re.MULTILINE)
_MESSAGE_OF_THE_HOST = re.compile(
    r"over the cap of [\d,]+ (model calls|bytes|calls|counts)|still running after [\d.]+ seconds"
)
_EXCEPTIONS_OF_THE_CONTRACT = ("ModelError", "ToolError", "JSONDecodeError")
_FRAMES_SHOWN = 4


def without_examples(fault: str, files: HarnessFiles) -> str:
    """Return where a candidate failed, and the name of its exception.

    The harness can write any text into its error, so the result is made only of its own code and of known names.
    """
    lines = []
    code = files.by_path
    for frame in list(_FRAME.finditer(fault))[-_FRAMES_SHOWN:]:
        code_lines = code.get(frame["path"], "").splitlines()
        number = int(frame["line"])
        if 1 <= number <= len(code_lines):
            lines += [f'  File "{frame["path"]}", line {number}', f"    {code_lines[number - 1].strip()}"]

    def is_known(name: str) -> bool:
        is_built_in = isinstance(getattr(builtins, name, None), type) and issubclass(
            getattr(builtins, name), BaseException
        )
        is_its_own = any(f"class {name}(" in text for text in code.values())
        return is_built_in or is_its_own or name in _EXCEPTIONS_OF_THE_CONTRACT

    names = [name for name in _EXCEPTION_NAME.findall(fault) if is_known(name)]
    host_message = _MESSAGE_OF_THE_HOST.search(fault)
    if host_message and len(host_message.group()) < 40:
        return "\n".join([*lines, host_message.group()])
    return "\n".join([*lines, names[-1] if names else "it failed, and this run's view withholds the message"])
