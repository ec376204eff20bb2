"""Reads the answer out of a model's reply."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# The worker sets this to 1 for a run or an export that began with the first release, so that its harnesses behave as
# they were scored. That release took the first label that a reply names, whatever stood around it.
reader_version = 2

_NEGATION_BEFORE = re.compile(
    r"""
    (?: \b(?: not | cannot | never | neither | nor | hardly | rather[ ]than | instead[ ]of | no[ ]longer )
      | n['’]t | \bnon
    )
    (?: [ ](?: think | believe | say ) (?:[ ]that)? (?: [ ](?: it | this | that ) (?: [ ]is | ['’]s )? )? )?
    (?: [ ](?: really | very | quite | at[ ]all | be | seem | look | sound | a | an | the | option | about | just ) )*
    (?: [ ]\S+[ ]or )?      # "Not A or B" denies both.
    [ \-*_"'`(\[]* $
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DENIAL_AFTER = re.compile(
    r"""[*_"'`)\]]* (?: [ ](?: is | are | would[ ]be )[ ](?: not | wrong | incorrect )\b | \?[ ]no[.,!] )""",
    re.VERBOSE | re.IGNORECASE,
)
_CONCLUSION_BEFORE = re.compile(
    r"""
    (?: (?: answer | label | category | class | choice | option | intent | sentiment ) \W{0,2} (?: [ ]is | : )
      | \b(?: choose | pick | select )
    )
    [\s:*_"'`(\[]* $
    """,
    re.VERBOSE | re.IGNORECASE,
)
# These labels are also everyday words, as in "I think", "A good choice" and "no doubt".
_EVERYDAY_WORDS = ("i", "a", "no")
_STARTS_A_PHRASE = re.compile(
    r"""
      ['’][a-z]
    | [ ] (?! (?: is|was|seems|fits|matches|looks|describes|because|since|as|or|and|but|not|here|it )\b ) [a-z]
    """,
    re.VERBOSE,
)
_ANOTHER_OPTION_FOLLOWS = re.compile(r"""[*_"'`)\]]*\s*(,|/|,? ?\bor\b|,? ?\band\b)[\s*_"'`(\[]*""")
_LOOKBACK_CHARACTERS = 60


class _Mention(NamedTuple):
    start: int
    end: int
    label: str


def read_answer(text: str, labels: Sequence[str] = ()) -> str:
    """Return the answer in a model's reply, which is what follows its last "Answer:".

    With `labels`, return the one that the reply settles on. If it names none, or names several and settles on none,
    return its first line, which is no label.
    """
    after_thinking = text.rpartition("</think>")[2].partition("<think>")[0]
    answer = re.split(r"(?i)answer\**\s*[:：]\**", after_thinking)[-1].strip()
    before_next_example = answer.partition("\nInput:")[0]  # A model may go on, and make up another example.
    if not labels:
        return re.sub(r"(?m)^```.*\n?", "", before_next_example).strip()

    if reader_version == 1:
        label = next((mention.label for mention in _mentions(answer, labels)), None)
    else:
        label = _label_settled_on(before_next_example, labels)
    if label is not None:
        return label
    for line in answer.splitlines():
        if line.strip() and not line.startswith("```"):
            return line.strip()
    return ""


def _label_settled_on(text: str, labels: Sequence[str]) -> str | None:
    mentions = [mention for mention in _mentions(text, labels) if _is_affirmed(mention, text)]
    if not mentions:
        return None
    first = mentions[0]
    if all(mention.label == first.label for mention in mentions):
        return first.label

    concluded = [mention for mention in mentions if _CONCLUSION_BEFORE.search(_before(mention, text))]
    opens_the_reply = not re.search(r"\w", text[: first.start])
    stands_alone = re.match(r"""[*_"'`)\]]*\s*(\n|[^\w\s]|because\b)""", text[first.end :])
    if concluded:
        chosen = concluded[-1]
    elif opens_the_reply and stands_alone:
        chosen = first
    else:
        return None
    alternatives = _ANOTHER_OPTION_FOLLOWS.match(text, chosen.end)
    is_one_of_several = alternatives and any(mention.start == alternatives.end() for mention in mentions)
    return None if is_one_of_several else chosen.label


def _is_affirmed(mention: _Mention, text: str) -> bool:
    """Return False for a label that is denied, or that is only there as an everyday word."""
    is_concluded = _CONCLUSION_BEFORE.search(_before(mention, text))
    if mention.label.lower() in _EVERYDAY_WORDS and not is_concluded and _STARTS_A_PHRASE.match(text, mention.end):
        return False
    return not _NEGATION_BEFORE.search(_before(mention, text)) and not _DENIAL_AFTER.match(text, mention.end)


def _before(mention: _Mention, text: str) -> str:
    return text[max(0, mention.start - _LOOKBACK_CHARACTERS) : mention.start]


def _mentions(text: str, labels: Sequence[str]) -> list[_Mention]:
    """Return each place where the text names a label, in order. A label inside a longer one does not count."""
    found = [
        _Mention(match.start(), match.end(), label)
        for label in labels
        for match in _pattern(label, text).finditer(text)
    ]
    mentions: list[_Mention] = []
    for mention in sorted(found, key=lambda mention: (mention.start, -len(mention.label), mention.label)):
        if not mentions or mention.start >= mentions[-1].end:
            mentions.append(mention)
    return mentions


def _pattern(label: str, text: str) -> re.Pattern[str]:
    """Return a pattern for the label as a whole word."""
    pattern = rf"(?<![A-Za-z0-9]){re.escape(label)}(?![A-Za-z0-9])"
    if label[:1].isdigit():  # The label `1` is not part of `-1`, `0.1` or `1.5`.
        pattern = rf"(?<![-\w])(?<!\d\.){pattern}(?!\.?\d)"
    flags = re.NOFLAG
    text_is_one_character = len(text.strip(".*() ")) == 1
    if len(label) > 1 or text_is_one_character:  # In a longer text, the word "a" is not the label `A`.
        flags |= re.IGNORECASE
    if label.isascii():
        flags |= re.ASCII
    return re.compile(pattern, flags)
