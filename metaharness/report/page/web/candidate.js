// A candidate: what it changed, and how it answered, beside another.

const LEFT_OUT = "This file leaves that out, for its size. Use --watch, or save it with a larger trace_mb=.";

async function candidateView([id, againstInPath], given) {
  const options = { against: againstInPath, ...given };
  const candidate = findCandidate(id);
  const other = counterpartOf(candidate, options.against);
  const [rows, answers, files, otherFiles] = await Promise.all([
    loadRows(candidate, other),
    loadAnswers(candidate),
    loadFiles(candidate),
    other && loadFiles(other),
  ]);
  const mustPass = rows.filter((row) => row.must_pass);
  const body = [
    element("h1", {}, candidate.name, roleBadges(candidate)),
    element("div", { "data-key": "about" }, aboutCandidate(candidate, answers.learning)),
    section(
      "What changed",
      element("div", { class: "controls" }, comparisonMenu(candidate, other)),
      other && comparisonInWords(candidate, other, rows),
      other && changedFiles(otherFiles, files),
      wholeFiles(files, { open: !other && !facts.set_up.application }),
    ),
    mustPass.length > 0 &&
      section("Must-pass cases", answersTable("Must-pass cases", candidate, other, mustPass, options)),
    answers.has_text && confusionSection(rows),
    rows.length > 0 &&
      !answers.has_text &&
      panel("left out", "warning", `The text of its answers is missing. ${LEFT_OUT}`),
    rows.length > 0 && examplesSection(candidate, other, rows, options),
  ];
  return { title: `${candidate.name} (candidate ${candidate.id})`, body };
}

function aboutCandidate(candidate, learningTraces) {
  const parents = candidate.parents.map((parent) => candidateLink(findCandidate(parent)));
  const origin = [
    `Candidate ${candidate.id}`,
    !isSeed(candidate) && link(`iteration ${candidate.iteration}`, ["iteration", candidate.iteration]),
    parents.length > 0 && ["made from ", joined(parents, " and ")],
    notesOn(candidate),
  ];
  const byDataset = Object.entries(candidate.scores_by_dataset).map(([name, score]) => [
    `${scoreName("search")} on ${name}`,
    percent(score),
  ]);
  const named = Object.entries(candidate.metrics).map(([name, value]) => [
    `${name}, on the search set`,
    significant(value, 3),
  ]);
  const learning = learningTraces.map((name) => link(name, ["trace", candidate.id, name]));
  return [
    paragraph(joined(origin, " · "), "quiet"),
    element(
      "div",
      { "data-key": "scores" },
      scoresAndCosts(candidate),
      definitions("figures", [...(byDataset.length > 1 ? byDataset : []), ...named]),
    ),
    candidate.reason &&
      panel("reason", "warning", element("h2", {}, "Why it has no score"), longText(candidate.reason)),
    candidate.hypothesis &&
      panel("hypothesis", "", element("h2", {}, "Hypothesis"), paragraph(candidate.hypothesis, "prose")),
    learning.length > 0 &&
      element("p", { class: "small", "data-key": "learning" }, "The trace of its learning: ", joined(learning, ", ")),
  ];
}

function comparisonMenu(candidate, other) {
  const roleOf = ({ id }) => {
    const roles = [
      candidate.parents.includes(id) && "its parent",
      id === facts.baseline && "the baseline",
      id === facts.winner && "the winner",
    ];
    return roles.some(Boolean) ? ` (${roles.filter(Boolean).join(", ")})` : "";
  };
  const others = facts.candidates.filter(({ id }) => id !== candidate.id).sort((first, second) => first.id - second.id);
  const choices = others.map((choice) => [choice.id, `${choice.id} ${choice.name}${roleOf(choice)}`]);
  return menu("Compare with", "against", other?.id ?? "none", [["none", "nothing"], ...choices]);
}

function comparisonInWords(candidate, other, rows) {
  const shared = rows.filter((row) => row.other && !row.must_pass);
  const count = (filter) => whole(shared.filter(filter.keeps).length);
  const scores = Object.keys(candidate.scores)
    .filter((split) => other.scores[split])
    .map(
      (split) =>
        `${scoreName(split)} ${percent(other.scores[split].score)} → ${percent(candidate.scores[split].score)}`,
    );
  return element(
    "p",
    { id: "comparison", "data-key": "comparison" },
    "Against ",
    candidateLink(other),
    scores.length > 0 ? `: ${scores.join(", ")}.` : ".",
    shared.length > 0 &&
      ` Of ${counted(shared.length, "search example")} that both answered, it fixed ${count(FILTERS.fixed)} and broke ${count(FILTERS.broken)}.`,
  );
}
