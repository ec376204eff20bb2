"""Takes out of a harness's error whatever could quote an example, for a view that shows no traces."""

import builtins
import re

from metaharness.runs.harness_files import HarnessFiles

_FRAME = re.compile(r'^  File "(?P<path>[^"\n]+)", line (?P<line>\d{1,6})', re.MULTILINE)
_EXCEPTION_NAME = re.compile(r"^(?:[\w.]+\.)?(\w+)(?::|$)", re.MULTILINE)
# What is said in place of the host's own messages. Even a number in one could have been written by the harness.
_CAUSE_BY_MESSAGE = {
    r"over the cap of [\d,]+ (model calls|calls|counts)": "it made too many calls",
    r"over the cap of [\d,]+ tokens": "it used too many tokens",
    r"over the cap of [\d,]+ bytes": "it sent too much text",
    r"still running after [\d.]+ seconds": "it took too long",
}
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

    names = [name for name in _EXCEPTION_NAME.findall(fault) if _is_known_exception(name, files)]
    causes = [cause for message, cause in _CAUSE_BY_MESSAGE.items() if re.search(message, fault)]
    if causes:
        return "\n".join([*lines, causes[0]])
    return "\n".join([*lines, names[-1] if names else "it failed, and this run's view withholds the message"])


def _is_known_exception(name: str, files: HarnessFiles) -> bool:
    built_in = getattr(builtins, name, None)
    is_built_in = isinstance(built_in, type) and issubclass(built_in, BaseException)
    is_its_own = any(f"class {name}(" in text for text in files.by_path.values())
    return is_built_in or is_its_own or name in _EXCEPTIONS_OF_THE_CONTRACT
