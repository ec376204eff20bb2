// The top of the overview: the verdict, and which candidate to ship.

function verdictPanel() {
  if (!facts.test) return noVerdictYet();
  const { verdict, headline, finding, caveats } = facts.test;
  let notice = facts.test.is_outdated && "The search has gone on since this test.";
  if (facts.test.winner_is_dropped) notice = "You have dropped the winner since this test.";
  const withLinks = finding.map((piece) => (typeof piece === "number" ? candidateLink(findCandidate(piece)) : piece));
  const bullets = caveats.map((caveat) => element("li", {}, caveat));
  return panel(
    "verdict",
    { gain: "good", loss: "bad", "no winner": "bad" }[verdict] ?? "warning",
    element("h1", {}, headline),
    notice && paragraph(element("b", {}, notice)),
    paragraph(withLinks, "lead"),
    element("ul", {}, bullets),
  );
}

function noVerdictYet() {
  const leader = facts.candidates.find(isLeader);
  const standing = leader && [
    "The best on the search set is ",
    candidateLink(leader),
    `, at ${percent(leader.scores.search.score)}.`,
  ];
  return panel(
    "verdict",
    "",
    element("h1", {}, "No verdict yet."),
    standing && paragraph(standing, "lead"),
    paragraph("A search score flatters. The held-out test judges on examples that the search never saw."),
  );
}

function shippingSection() {
  const leader = facts.candidates.find(isLeader);
  const hasNoWinner = facts.test?.verdict === "no winner" && !facts.test.is_outdated;
  if (!leader || hasNoWinner) return null;
  const baseline = facts.baseline && findCandidate(facts.baseline);
  const beside = baseline !== leader && baseline;
  const cards = element("div", { class: "columns" }, summaryCard(leader, beside?.id), beside && summaryCard(beside));
  if (!facts.winner) return section("The best so far", cards);
  return section("Which one to ship", cards, shippingAdvice(leader, baseline));
}

/** Its links compare it with the candidate whose id is `against`. */
function summaryCard(candidate, against) {
  const failures = link("Where it still fails", ["candidate", candidate.id], {
    against,
    show: "failed",
    at: "examples",
  });
  return panel(
    candidate.id,
    "",
    element("h3", {}, candidateLink(candidate, { against }), roleBadges(candidate)),
    scoresAndCosts(candidate),
    candidate.barred && paragraph(`It cannot win: ${candidate.barred}.`, "warning"),
    paragraph(failures, "small"),
  );
}

function shippingAdvice(winner, baseline) {
  const isApplication = Boolean(facts.set_up.application);
  const { verdict, is_outdated: isOutdated } = facts.test;

  function advice(reason, candidate) {
    if (isApplication && isSeed(candidate)) return paragraph(`${reason} Keep the application as it is.`);
    const choice = candidate === winner && !isOutdated ? "" : ` candidate=${candidate.id}`;
    const destination = isApplication ? "better.patch" : "winner";
    return [
      paragraph(`${reason} To export ${candidate.name}:`),
      command(`metaharness export ${facts.run_argument}${choice} to=${destination}`),
    ];
  }

  if (verdict === "gain") return advice("The winner beat the baseline in the test.", winner);
  if (winner === baseline) return advice("Nothing that was proposed did better than the best seed.", winner);
  if (baseline.barred)
    return advice("The winner shows no gain, but it keeps to your limits, and the baseline does not.", winner);
  if (verdict === "loss" && baseline.scores.search)
    return advice("The winner lost to the baseline in the test.", baseline);
  return advice("The test does not show that the winner is better than the baseline, so weigh their costs.", winner);
}
