"""One reader of numbers and final answers serves the `numeric` and the `math` grader."""

import asyncio

import pytest

from metaharness.grading.math_grader import MathGrader
from metaharness.grading.rules import is_one_number, number
from metaharness.sandbox.local import best_available

RIGHT = [
    (r"\boxed{3 1/4}", "3.25"),
    (r"\boxed{3\frac{1}{4}}", "3.25"),
    (r"\boxed{-3\,\tfrac14}", "-3.25"),
    ("It takes 2½ hours.", "2.5"),
    (r"\boxed{7 250}", "7250"),
    ("7{,}250", "7250"),
    (r"So it is $7\,250$.", "7250"),
    ("7\u202f250 euros", "7250"),
    ("1,25,000", "125000"),
    (r"\frac{3}{4}", "0.75"),
    (r"The share is $\dfrac{3}{4}$.", "0.75"),
    ("\u20135", "-5"),
    ("It falls to \u22125 degrees.", "-5"),
    ("The balance is -$12.50.", "-12.5"),
    (r"1.5 \times 10^{3}", "1500"),
    ("答案是１８", "18"),
    ("Final Answer: Ana owes $18 in total.", "18"),
    ("Final answer: Ana owes $18 for 3 pens.", "18"),
    ("Answer: After 3 days he has **21** left of 30.", "21"),
    ("The answer is _47_.", "47"),
    ("The answer is __47__", "47"),
    ("The answer is 18 (3 boxes of 6).", "18"),
    ("\\boxed{12}\nThat took 3 steps.", "12"),
    ("2000 / 125 = 16 bars\n\nSo he can make 16 bars from the 2 kilogram box.", "16"),
    ("12 * 8 = 96 people.\n\nFinal Answer: The boat takes 96 people in 2 days.", "96"),
    ("20 / 5 = 4 hours. So she reads the 20 pages in 4 hours.", "4"),
    ("3 * 4 = 12. With one more, that makes 13.", "13"),
    ("Final Answer: Mr. Bell added 20 sheep.", "20"),
    ("Pages 3\u20135", "5"),
    (r"\boxed{24\text{ cm}^2}", "24"),
    ("The area is 24 m^2.", "24"),
    ("The area is 24 m².", "24"),
    (r"\boxed{2^{10}}", "1024"),
    (r"\boxed{\frac{1,000}{8}}", "125"),
    (r"\boxed{\frac{1.5}{3}}", "0.5"),
    (r"\boxed{\frac{3}{-4}}", "-0.75"),
    ("The answer is 3 / 4.", "0.75"),
    (r"\boxed{- 5}", "-5"),
    ("1.5 × 10³", "1500"),
    ("The answer is 1.5 million.", "1500000"),
    ("３．５", "3.5"),
    ("#### Step 1\n3 * 4 = 12\n#### Step 2\nWith 6 more, she has 18.", "18"),
    ("#### 2. Add the rest\nWith 6 more, she has 18.", "18"),
    ("3 * 6 = 18\n#### 18\nThat took 2 steps.", "18"),
    ("Answer:\n1. There are 3 boxes.\n2. So there are 3 * 6 = 18", "18"),
    ("Answer: Tom has 3 boxes of 6 pens.\nSo he has 18.", "18"),
    ("Answer: Tom has 18 pens.\nExplanation: there are 3 boxes of 6.", "18"),
    ("Final Answer: Ana owes 18 dollars for 3 pens.", "18"),
]
WRONG = [
    (r"\boxed{3 1/4}", "1"),
    (r"\boxed{3 1/4}", "0.25"),
    (r"\boxed{7 250}", "257"),
    (r"\boxed{7 250}", "250"),
    ("7{,}250", "250"),
    (r"\frac{3}{4}", "4"),
    ("\u20135", "5"),
    (r"\boxed{2 5/3}", "5/3"),
    (r"\boxed{2^{10}}", "10"),
    (r"\boxed{2^{3/2}}", "1.5"),
    (r"\boxed{3\sqrt{5}}", "5"),
    (r"\boxed{2\pi}", "2"),
    (r"\boxed{3} or \boxed{5}", "5"),
]


@pytest.mark.fast
@pytest.mark.parametrize(("answer", "target"), [*RIGHT, ("It takes 3 and 1/4 hours.", "3.25")])
def test_the_numeric_grader_accepts(answer, target):
    assert number(answer) == number(target) != ""


@pytest.mark.fast
@pytest.mark.parametrize(("answer", "target"), [*WRONG, ("3,5", "5"), ("1/0", "0"), ("99999^999", "9")])
def test_the_numeric_grader_refuses(answer, target):
    assert number(answer) != number(target)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("target", "is_readable"), [("1 000", True), ("1 1/2", True), ("3,5", False), ("3 or 4", False)]
)
def test_which_targets_are_one_number(target, is_readable):
    assert is_one_number(target) == is_readable


def test_the_math_grader_agrees():
    right = [*RIGHT, (r"\boxed{x = 3 1/4}", r"\frac{13}{4}"), (r"\boxed{(1, 7 250)}", "(1, 7250)")]
    wrong = [*WRONG, (r"\boxed{7 25}", "32"), (r"\boxed{7 25}", "175"), (r"\boxed{x = 3 1/4}", "1")]

    async def accepted_cases():
        grader = MathGrader(best_available(), hidden=[])
        try:
            return [(answer, target) for answer, target in right + wrong if (await grader.grade(target, answer)).score]
        finally:
            await grader.close()

    assert asyncio.run(accepted_cases()) == right
