"""The leakage audit: signs, in a harness's source, of the search examples themselves."""

import ast
import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from metaharness import source
from metaharness.data.dataset import Dataset, Item
from metaharness.harness.text import CJK

_PHRASE = 8  # Words. Two Chinese characters count as one.
_TABLE = 3  # Examples with their answers that make a lookup table.
_RULES = 5  # Rules that each single out one example, before that looks like more than chance.
_GENERIC_NAMES = {"file", "starter", "paper", "own"}


@dataclass(frozen=True)
class Findings:
    flags: list[str]
    table: str  # Why it is a lookup table, if it is one.


class Audit:
    """What a harness may know anyway is no sign: the instruction, labels, training examples and shared wording."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self._items = [(_flat(item.input), item) for each in datasets for item in each.items("search")]
        given = [text for each in datasets for text in (each.instruction, *each.labels)]
        self._known = "\n".join(
            map(_flat, [*given, *(item.input for each in datasets for item in each.items("train"))])
        )
        self._phrases: dict[str, list[Item]] = defaultdict(list)
        for _, item in self._items:
            for phrase in set(_phrases(item.input)):
                self._phrases[phrase].append(item)
        self._names = [each.name for each in datasets if each.name not in _GENERIC_NAMES]
        self._names += [id for each in datasets for id in each.folders if "-" in id]  # One word is just a word.

    def of(self, code: str) -> Findings:
        tree = source.parse(code)
        written = "\n".join([*re.findall("#.*", code), *_texts(tree)])
        flat, hashes = _flat(written), set(re.findall(r"\b[0-9a-f]{8,64}\b", written))
        inputs = [
            item for text, item in self._items if text.count(" ") > 2 and text in flat and text not in self._known
        ]
        hashed = [item for _, item in self._items if hashes and not hashes.isdisjoint(_hashes(item.input))]
        quoted = {
            item
            for phrase in set(_phrases(written))
            if 0 < len(self._phrases.get(phrase, ())) <= 2 and phrase not in self._known
            for item in self._phrases[phrase]
        } - set(inputs)
        entries, rules = self._entries(tree)
        working = _flat("\n".join(_texts(ast.Module(tree.body[ast.get_docstring(tree) is not None :], []))))
        whole = [item for item in inputs if _flat(item.input) in working and _flat(item.input).count(" ") > 5]
        entries |= {item for item in [*whole, *hashed] if _flat(item.target) in working}
        signs = {
            "holds {} search input(s)": len({*inputs, *hashed}),
            "holds long phrases from {} search input(s)": len(quoted),
            "maps {} search input(s) to their answers": len(entries),
            "has {} rules that each single out a search example": len(rules) * (len(rules) >= _RULES),
        }
        flags = [sign.format(count) for sign, count in signs.items() if count]
        flags += [f"names {name}" for name in self._names if re.search(_as_written(name), code)]
        table = f"it is a lookup table: it maps {len(entries)} search inputs to their answers, which helps on no other"
        return Findings(flags, table * (len(entries) >= _TABLE))

    def _entries(self, tree: ast.Module) -> tuple[set[Item], set[Item]]:
        """The examples that a key picks out and answers: by all or much of the input, and by a little of it."""
        entries, rules = set[Item](), set[Item]()
        by_target = defaultdict(list)
        for text, item in self._items:
            by_target[_flat(item.target)].append((text, item))
        for key, value in {(_flat(key), _flat(value)) for key, value in _pairs(tree)}:
            found = [(text, item) for text, item in by_target.get(value, ()) if key.rstrip() in text]
            if key.strip() and key != value and len(found) == 1 and key.rstrip() not in self._known:
                [(text, item)] = found
                (entries if key == text or key.count(" ") > 5 else rules).add(item)
        return entries, rules


def _as_written(name: str) -> str:
    """A pattern for a name with any case and joints, with or without a final number."""
    parts = re.findall(r"[^\W\d_]+|\d+", name.removesuffix("_2"))
    return "FiNER" if name == "finer" else rf"(?i)(?<![^\W_]){'[ _-]?'.join(parts)}(?![a-z])"


def _flat(text: str) -> str:
    """Its words in lower case, with a space around each."""
    return " " + "".join(f"{word} " for word in re.findall(rf"[{CJK}]|[^\W_{CJK}]+", text.casefold()))


def _phrases(text: str) -> Iterator[str]:
    words = _flat(text).split()
    size = _PHRASE * 2 if re.search(f"[{CJK}]", text) else _PHRASE
    for length in {_PHRASE, size}:
        for start in range(len(words) - length + 1):
            phrase = " ".join(words[start : start + length])
            if (length > _PHRASE) == bool(re.search(f"[{CJK}]", phrase)):
                yield f" {phrase} "


def _hashes(text: str) -> Iterator[str]:
    for content in {text.encode(), text.lower().encode()}:
        yield from (str(zlib.crc32(content)), f"{zlib.crc32(content):08x}")
        for name in ("md5", "sha1", "sha256"):
            whole = hashlib.new(name, content, usedforsecurity=False).hexdigest()
            yield from (whole[:length] for length in (8, 10, 12, 16, 32, None))


def _texts(*nodes: ast.AST) -> list[str]:
    constants = (each.value for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [
        str(value) for value in constants if type(value) in (str, float) or (type(value) is int and abs(value) < 1e30)
    ]


def _pairs(tree: ast.Module) -> Iterable[tuple[str, str]]:
    """Each constant that may select another: in a dict, a pair, or an `if`."""
    for node in ast.walk(tree):
        match node:
            case ast.Dict(keys, values):
                sides = [(_texts(key), _texts(value)) for key, value in zip(keys, values, strict=True) if key]
            case ast.Tuple([left, right]) | ast.List([left, right]):
                sides = [(_texts(left), _texts(right))]
            case ast.If(test, body):
                sides = [(_texts(test), _texts(*body))]
            case _:
                sides = []
        for a, b in sides:
            if min(len(a), len(b)) <= 3:
                yield from (pair for key in a for value in b for pair in ((key, value), (value, key)))
