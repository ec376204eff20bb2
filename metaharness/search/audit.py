"""The leakage audit, which looks in a harness's code for signs of the search examples themselves.

Texts are compared in their flat form: their words in lower case, with a space on either side of each.
"""

import ast
import hashlib
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from metaharness import source
from metaharness.data.dataset import MUST_PASS, Dataset, Item
from metaharness.harness.text import CJK
from metaharness.harness.values import as_json_text, leaves_of
from metaharness.runs.harness_files import AppChange, HarnessFiles

_PHRASE_WORDS = 8  # A phrase in Chinese has twice as many characters.
_MAX_EXAMPLES_PER_PHRASE = 2  # A phrase that more examples share is their common wording, and is no sign.
_MIN_INPUT_WORDS = 2  # A shorter input may be in the code by chance.
_LONG_KEY_WORDS = 5  # A key this long stands for an input. A shorter one is a rule.
_LOOKUP_TABLE_ENTRIES = 3  # A harness that maps this many inputs to their answers is refused.
_SUSPECT_RULES = 5  # This many rules, each of which singles out one example, are more than chance.
_MAX_CONSTANTS_IN_A_KEY = 3
_GENERIC_DATASET_NAMES = {"file", "starter", "paper", "own"}

_WORD = re.compile(rf"[{CJK}]|[^\W_{CJK}]+")  # One Chinese character, or a run of other letters and digits.
_CHINESE_CHARACTER = re.compile(f"[{CJK}]")
_HASH = re.compile(r"\b[0-9a-f]{8,64}\b")


@dataclass(frozen=True)
class Findings:
    flags: list[str]  # Each completes the sentence "It ...".
    refusal: str  # Why the harness must not be evaluated, or "".


class Audit:
    """Checks code for copies of search examples. The instruction, the labels and the training examples are allowed."""

    def __init__(self, datasets: Sequence[Dataset], also_allowed: Sequence[str] = ()) -> None:
        self._flat_inputs: list[tuple[str, Item]] = []
        self._items_by_phrase: dict[str, list[Item]] = defaultdict(list)
        self._telling_names = [dataset.name for dataset in datasets if dataset.name not in _GENERIC_DATASET_NAMES]
        allowed_texts = list(also_allowed)
        for dataset in datasets:
            allowed_texts += [
                dataset.instruction,
                *dataset.labels,
                *(_input_text(item) for item in dataset.items("train")),
            ]
            allowed_texts += [_input_text(item) for item in dataset.items(MUST_PASS)]
            # The name of a terminal task counts only if it has several words.
            self._telling_names += [name for name in dataset.folders if "-" in name]
            field_counts = Counter(text for item in dataset.items("search") for text in set(_fields_of(item)))
            for item in dataset.items("search"):
                self._flat_inputs += [(_flat(text), item) for text in _ways_to_hold(item, field_counts)]
                for phrase in _phrases(_input_text(item)):
                    self._items_by_phrase[phrase].append(item)
        self._allowed_text = "\n".join(_flat(text) for text in allowed_texts)

    def check(self, files: HarnessFiles) -> Findings:
        tree, code, other_files = _parts_of(files)
        comments = re.findall("#.*", code)
        all_text = "\n".join([*comments, *_constants_in(tree), *other_files])

        copied_whole = self._inputs_held_in(all_text)
        hashed = self._inputs_hashed_in(all_text)
        copied_in_part = self._inputs_quoted_in(all_text) - copied_whole
        paired_with_answer, singled_out = self._inputs_that_select_their_answer(tree)

        # Inputs and answers in two separate lists are a lookup table too. Code cannot look anything up in its
        # comments or its docstring, so those are left out.
        statements = tree.body[1:] if ast.get_docstring(tree) is not None else tree.body
        usable_text = _flat("\n".join([*_constants_in(*statements), *other_files]))
        usable_inputs = {
            item
            for flat_input, item in self._flat_inputs
            if item in copied_whole and _word_count(flat_input) >= _LONG_KEY_WORDS and flat_input in usable_text
        }
        paired_with_answer |= {item for item in usable_inputs | hashed if _holds_target(usable_text, item)}

        flags = []
        if copied_whole or hashed:
            flags.append(f"holds {len(copied_whole | hashed)} search input(s)")
        if copied_in_part:
            flags.append(f"holds long phrases from {len(copied_in_part)} search input(s)")
        if paired_with_answer:
            flags.append(f"maps {len(paired_with_answer)} search input(s) to their answers")
        if len(singled_out) >= _SUSPECT_RULES:
            flags.append(f"has {len(singled_out)} rules that each single out a search example")
        all_code = _added_lines(files) if isinstance(files, AppChange) else "\n".join(files.by_path.values())
        flags += [f"names {name}" for name in self._telling_names if re.search(_any_spelling_of(name), all_code)]

        refusal = ""
        if len(paired_with_answer) >= _LOOKUP_TABLE_ENTRIES:
            refusal = (
                f"it is a lookup table: it maps {len(paired_with_answer)} search inputs to their answers, "
                "which cannot help on any other input"
            )
        return Findings(flags, refusal)

    def _inputs_held_in(self, text: str) -> set[Item]:
        flat_text = _flat(text)
        return {
            item
            for flat_input, item in self._flat_inputs
            if _word_count(flat_input) >= _MIN_INPUT_WORDS
            and flat_input in flat_text
            and flat_input not in self._allowed_text
        }

    def _inputs_hashed_in(self, text: str) -> set[Item]:
        hashes = set(_HASH.findall(text))
        if not hashes:
            return set()
        return {
            item
            for _, item in self._flat_inputs
            if any(not hashes.isdisjoint(_usual_hashes_of(text)) for text in {item.input, *_fields_of(item)})
        }

    def _inputs_quoted_in(self, text: str) -> set[Item]:
        quoted = set()
        for phrase in _phrases(text):
            items = self._items_by_phrase.get(phrase, [])
            if 0 < len(items) <= _MAX_EXAMPLES_PER_PHRASE and phrase not in self._allowed_text:
                quoted.update(items)
        return quoted

    def _inputs_that_select_their_answer(self, tree: ast.Module) -> tuple[set[Item], set[Item]]:
        """Find the examples for which the code has a key that matches only them, paired with their answer.

        Return those whose key is the input or much of it, and those whose key is only a little of it.
        """
        inputs_by_target = defaultdict(list)
        for flat_input, item in self._flat_inputs:
            for flat_target in _flat_parts_of_target(item):
                inputs_by_target[flat_target].append((flat_input, item))

        by_long_key = set()
        by_short_key = set()
        for key, value in {(_flat(key), _flat(value)) for key, value in _paired_constants(tree)}:
            key_start = key.rstrip()  # A key may end in the middle of a word.
            matches = [(text, item) for text, item in inputs_by_target.get(value, ()) if key_start in text]
            if (
                not key_start
                or key == value
                or len({item for _, item in matches}) != 1
                or key_start in self._allowed_text
            ):
                continue
            _, item = matches[0]
            if any(key == text for text, _ in matches) or _word_count(key) >= _LONG_KEY_WORDS:
                by_long_key.add(item)
            else:
                by_short_key.add(item)
        return by_long_key, by_short_key


def _parts_of(files: HarnessFiles) -> tuple[ast.Module, str, list[str]]:
    """Return a candidate's Python code as one tree and as text, and the text of its other files."""
    if not isinstance(files, AppChange):
        return source.parse(files.source), files.source, list(files.others.values())
    tree = ast.Module(body=[], type_ignores=[])
    code = ""
    other_files = []
    for path, text in files.others.items():
        if path.endswith((".py", ".json")):  # JSON is nearly Python, and its pairs are then found in the same way.
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                tree.body += ast.parse(text).body
                code += f"{text}\n"
                continue
        other_files.append(text)
    return tree, code, other_files


def _added_lines(change: AppChange) -> str:
    return "\n".join(re.findall(r"(?m)^\+(?!\+\+ ).*", change.source))


def _fields_of(item: Item) -> list[str]:
    return [as_json_text(leaf) for leaf in leaves_of(item.input_value)]


def _input_text(item: Item) -> str:
    return "\n".join(_fields_of(item))


def _ways_to_hold(item: Item, field_counts: Counter[str]) -> list[str]:
    """Code can hold a structured input whole, or only a field of it that no other example has."""
    own_fields = [text for text in _fields_of(item) if field_counts[text] == 1]
    return list(dict.fromkeys([_input_text(item), *own_fields]))


def _flat_parts_of_target(item: Item) -> set[str]:
    return {_flat(as_json_text(leaf)) for leaf in leaves_of(item.target_value)}


def _holds_target(flat_text: str, item: Item) -> bool:
    return item.target_value is not None and all(part in flat_text for part in _flat_parts_of_target(item))


def _flat(text: str) -> str:
    return " " + "".join(f"{word} " for word in _WORD.findall(text.casefold()))


def _word_count(flat_text: str) -> int:
    return flat_text.count(" ") - 1


def _phrases(text: str) -> set[str]:
    """Return, in flat form, every run of words in a text that is long enough to be a quotation."""
    words = _flat(text).split()

    def runs_of(length: int) -> list[str]:
        return [f" {' '.join(words[start : start + length])} " for start in range(len(words) - length + 1)]

    phrases = {phrase for phrase in runs_of(_PHRASE_WORDS) if not _CHINESE_CHARACTER.search(phrase)}
    if _CHINESE_CHARACTER.search(text):
        phrases |= {phrase for phrase in runs_of(2 * _PHRASE_WORDS) if _CHINESE_CHARACTER.search(phrase)}
    return phrases


def _usual_hashes_of(text: str) -> Iterator[str]:
    """Yield the hashes under which code could look a text up, at the lengths that they are usually cut to."""
    for content in {text.encode(), text.lower().encode()}:
        checksum = zlib.crc32(content)
        yield str(checksum)
        yield f"{checksum:08x}"
        for algorithm in ("md5", "sha1", "sha256"):
            whole = hashlib.new(algorithm, content, usedforsecurity=False).hexdigest()
            for length in (8, 10, 12, 16, 32, len(whole)):
                yield whole[:length]


def _any_spelling_of(name: str) -> str:
    """Return a pattern for a name in any case, and with a space, `_`, `-` or nothing between its parts."""
    if name == "finer":
        return "FiNER"  # In any other case it is an ordinary word.
    parts = re.findall(r"[^\W\d_]+|\d+", name.removesuffix("_2"))  # So `terminal_bench_2` matches "Terminal-Bench".
    not_after_a_letter_or_digit = r"(?<![^\W_])"
    not_before_a_letter = "(?![a-z])"
    return f"(?i){not_after_a_letter_or_digit}{'[ _-]?'.join(parts)}{not_before_a_letter}"


def _constants_in(*nodes: ast.AST) -> list[str]:
    """Return the strings and numbers that are written in some code, as text."""
    constants = []
    for node in nodes:
        for child in ast.walk(node):
            if not isinstance(child, ast.Constant):
                continue
            is_modest_integer = type(child.value) is int and abs(child.value) < 1e30  # `str` refuses a huge one.
            if type(child.value) in (str, float) or is_modest_integer:
                constants.append(str(child.value))
    return constants


def _paired_constants(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield each two constants of which one may select the other, in both orders."""
    for left_side, right_side in _paired_code(tree):
        left_constants = _constants_in(left_side)
        right_constants = _constants_in(*right_side)
        if min(len(left_constants), len(right_constants)) > _MAX_CONSTANTS_IN_A_KEY:
            continue  # Two long lists are no pair.
        for left in left_constants:
            for right in right_constants:
                yield left, right
                yield right, left


def _paired_code(tree: ast.Module) -> Iterator[tuple[ast.AST, Sequence[ast.AST]]]:
    """Yield the two sides of each entry of a dict, each tuple or list of two, and each `if` and its body."""
    for node in ast.walk(tree):
        match node:
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    if key is not None:  # It is None for `**other`.
                        yield key, [value]
            case ast.Tuple([first, second]) | ast.List([first, second]):
                yield first, [second]
            case ast.If(condition, body):
                yield condition, body
