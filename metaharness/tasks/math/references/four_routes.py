"""The paper's discovered harness, from its description: a problem's subject picks one of four ways to retrieve.

The paper gives no keywords or weights, so those were chosen here.
"""

import re

from metaharness.harness import Context, Hit

SUBJECTS = {
    "geometry": r"triangle|circle|circum\w+|incircle|incent\w+|tangent|angle|quadrilateral|perpendicular|parallel\w*"
    r"|midpoint|bisector|polygon|radius|chord|trapezoid|sphere|\\overline",
    "combinatorics": r"how many|number of ways|arrange\w*|permutation|colou?r\w*|subset|probability|graph|grid|board"
    r"|game|player|tournament|\\binom",
    "number theory": r"prime|divis\w+|divides|remainder|modulo|\\pmod|gcd|lcm|coprime|digit|perfect square|congruent",
}
TECHNIQUES = re.compile(r"(?i)modulo|\\pmod|fermat|euler|chinese remainder|lifting|vieta|valuation|descent|induction")
SHOWN = 3000  # How many characters of each solution are shown.


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        subject = route(input)
        ctx.log(route=subject)

        def prompt(hits: list[Hit]) -> str:
            examples = "".join(f"Solved problem: {hit.problem}\nSolution: {hit.solution[:SHOWN]}\n\n" for hit in hits)
            return f"{ctx.task.instruction}\n\n{examples}Problem: {input}"

        hits = ctx.fit(self.retrieve(subject, input, ctx), prompt)
        return ctx.llm(prompt(hits)).text

    def retrieve(self, subject: str, problem: str, ctx: Context) -> list[Hit]:
        """Return up to three solved problems, found in the way that suits the subject."""

        def search(k: int, **filters: object) -> list[Hit]:
            return ctx.corpus.search(problem, k, method="bm25", field="problem", max_solution_length=3999, **filters)

        if subject == "combinatorics":
            varied = without_near_duplicates(search(k=20))[:8]
            return rerank(varied)[:3]
        if subject == "geometry":
            hard = search(k=1, source="NuminaMath-1.5", min_difficulty=6.01)
            if not hard:
                hard = search(k=1, min_difficulty=6.01)
            hard_ids = {hit.id for hit in hard}
            neighbours = [hit for hit in search(k=3) if hit.id not in hard_ids]
            return hard + neighbours[:2]
        if subject == "number theory":
            return rerank(search(k=12), technique_bonus=0.2)[:3]
        # Fewer problems are shown when few score nearly as well as the best.
        hits = search(k=10)
        close_to_best = [hit for hit in hits if hit.score >= 0.8 * hits[0].score]
        return rerank(hits)[: min(3, len(close_to_best))]


def route(problem: str) -> str:
    """Return the subject that has the most distinct keywords in the problem."""
    counts = {}
    for subject, keywords in SUBJECTS.items():
        at_word_start = rf"(?<![a-z])(?:{keywords})"
        counts[subject] = len(set(re.findall(at_word_start, problem.lower())))
    if not any(counts.values()):
        return "the rest"
    return max(counts, key=lambda subject: counts[subject])


def without_near_duplicates(hits: list[Hit]) -> list[Hit]:
    """Drop each hit whose problem shares 60% or more of its words with one that is already kept."""
    kept = []
    kept_words: list[set[str]] = []
    for hit in hits:
        words = set(re.findall(r"\w+", hit.problem.lower()))
        if all(len(words & other) < 0.6 * len(words | other) for other in kept_words):
            kept.append(hit)
            kept_words.append(words)
    return kept


def rerank(hits: list[Hit], technique_bonus: float = 0) -> list[Hit]:
    """Sort hits by relevance, with a bonus for difficulty and another for a solution that names its technique early."""

    def merit(hit: Hit) -> float:
        score = hit.score / hits[0].score + 0.03 * (hit.difficulty or 0)
        if TECHNIQUES.search(hit.solution[:400]):
            score += technique_bonus
        return score

    return sorted(hits, key=merit, reverse=True)
