"""The math grader accepts a final answer that equals the target, however either is written."""

import asyncio

import pytest

from metaharness.grading.math_answers import final_answer
from metaharness.grading.math_grader import MathGrader, can_compare
from metaharness.sandbox.local import best_available

# Each case is a solution and its target.
RIGHT = [
    ("The answer is **73**.", "73"),
    ("25", "025"),
    (r"First \boxed{3}, but no: \boxed{4}.", "4"),
    (r"So $\boxed{1}$ and $\boxed{2}$.", "2, 1"),
    ("3 + 4 = 7 in all.\n#### 1,234", "1234"),
    ("She pays 5 + 13 = $18 in the end.", "18"),
    ("The answer is 18 dollars, as 3 * 6 shows.", "18"),
    ("<think>It is \\boxed{2}.</think>It falls to -3 degrees.", "-3"),
    ("So it is $a = 1/9 + 4/9 = \\frac{5}{9}$.", r"\frac 59"),
    (r"\boxed{\begin{pmatrix} 0.2 \\ 3 \end{pmatrix}}", r"\begin{pmatrix} 1/5 \\ 3 \end{pmatrix}"),
    (r"\boxed{0.5}", r"\frac{1}{2}"),
    (r"\boxed{\dfrac{\sqrt2}{2}}", r"$\frac{1}{\sqrt{2}}$."),
    (r"\boxed{0.3333333}", "1/3"),
    (r"\boxed{10{,}000}", r"10,\!000"),
    (r"\boxed{200, 100}", "100,200"),
    (r"\boxed{50\%}", "0.5"),
    (r"\boxed{50}", r"50\%"),
    (r"\boxed{90}", r"90^\circ"),
    (r"\boxed{5 \text{ cm}^2}", "5"),
    (r"\boxed{x = 3}", "3"),
    (r"\boxed{\text{(C)}}", "C"),
    (r"\boxed{East}", r"\text{east}"),
    (r"\boxed{2^{2023} \cdot 2 + 1}", "$2^{2024}+1$"),
    (r"\boxed{\{1, 2\}}", "1 or 2"),
    (r"\boxed{x \le 0}", r"$(-\infty , 0]$"),
    (r"\boxed{(3,1),(2,1)}", "(2,1),(3,1)"),
]
WRONG = [
    (r"\boxed{\frac{1}{2^{99}}}", r"\frac{1}{2^{98}}"),
    (r"\boxed{\pm 2021}", "2021"),
    (r"\pm 2021", "2021"),
    (r"\boxed{5^{5^{5^{5^5}}}}", "3"),
    (r"\boxed{4}, or rather \boxed{", "4"),
    (r"\boxed{2^{2024}}", "2^{2024}+1"),
    (r"\boxed{0.0000001}", r"2 \cdot 10^{-7}"),
    (r"\boxed{0}", "R-r"),
    (r"\boxed{2}", "2m"),
    (r"\boxed{5 \text{ million}}", "5"),
    (r"\boxed{0.5\%}", r"50\%"),
    (r"\boxed{52_9}", "52_8"),
    (r"\boxed{(2,1)}", "(1,2)"),
    (r"\boxed{1} \boxed{2} \boxed{3}", "3"),
    (r"\boxed{0.33}", "1/3"),
    (r"\boxed{" + "(" * 900 + "}", "x"),
    ("9" * 5000, "9"),
    ("I do not know.", "0"),
    ("", "0"),
]


def test_answers_are_graded_as_a_mathematician_would():
    async def accepted_cases():
        grader = MathGrader(best_available(), hidden=[])
        accepted = []
        try:
            for solution, target in RIGHT + WRONG:
                grade = await grader.grade(target, solution)
                if grade.score:
                    accepted.append((solution, target))
        finally:
            await grader.close()
        return accepted

    for _, target in RIGHT + WRONG:
        assert can_compare(target), target
    assert asyncio.run(accepted_cases()) == RIGHT


@pytest.mark.fast
@pytest.mark.parametrize(
    ("solution", "answer"),
    [
        (r"First \boxed{3}, but no: \boxed{4}.", "4"),
        (r"So \boxed{\frac{1}{2}} of the 8 remain.", r"\frac{1}{2}"),
        (r"<think>It is \boxed{2}.</think>It falls to -3 degrees.", "-3"),
        (r"<think>It is \boxed{2}, unless", ""),
        ("I do not know.", ""),
    ],
)
def test_the_final_answer_is_found_outside_the_reasoning(solution, answer):
    assert final_answer(solution) == answer


@pytest.mark.parametrize(
    "target",
    [
        "",
        "All powers of 2",
        "odd $n$",
        r"$1,2,\ldots, 1235$",
        "$(2k-1)!!$",
        r"$\mathbb{Z}$",
        "no solutions",
        r"\frac{1}{",
    ],
)
def test_a_target_that_no_rule_can_compare_is_known_beforehand(target):
    assert not can_compare(target)
