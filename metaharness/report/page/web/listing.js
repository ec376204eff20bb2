// The overview's lists of candidates: the table of their figures, and the tree of their descent.

const DEEPEST_INDENT = 8;

function candidatesSection(options) {
  const splits = ["search", "select", "test"].filter((split) => {
    return split === "search" || facts.candidates.some((candidate) => candidate.scores[split]);
  });
  const axes = costAxes().filter((axis) => axis === facts.cost_axis || !["tokens", "calls"].includes(axis));
  // Rows are sorted by `rank`, with the lowest first.
  const figures = [
    ...splits.map((split) => ({
      name: scoreName(split),
      rank: (candidate) => -candidate.scores[split]?.score,
      cell: (candidate) => candidate.scores[split] && percent(candidate.scores[split].score),
      direction: "descending",
    })),
    ...axes.map((axis) => ({
      name: COST_NAMES[axis],
      rank: (candidate) => candidate.costs[axis],
      cell: (candidate) => axis in candidate.costs && costText(axis, candidate.costs[axis]),
    })),
    { name: "id", rank: (candidate) => candidate.id, cell: (candidate) => candidate.id },
  ];
  const sortedBy = figures.find((column) => column.name === options.sort) ?? figures[0];
  const rankOf = (candidate) =>
    Number.isFinite(sortedBy.rank(candidate)) ? sortedBy.rank(candidate) : Number.MAX_VALUE;
  const sorted =
    sortedBy === figures[0] ? facts.candidates : [...facts.candidates].sort((a, b) => rankOf(a) - rankOf(b));
  const sortable = (column) => ({
    ...column,
    className: "number",
    sorted: column === sortedBy && (column.direction ?? "ascending"),
    heading: element(
      "button",
      { class: "plain", onclick: () => setOptions({ sort: column.name }) },
      column.name,
      column === sortedBy && "\u00a0▾",
    ),
  });
  const columns = [
    { name: "candidate", className: "text", cell: (candidate) => [candidateLink(candidate), roleBadges(candidate)] },
    ...figures.map(sortable),
    { name: "notes", className: "text", cell: (candidate) => notesOn(candidate) },
  ];
  const rows = sorted.map((candidate) => ({
    ...candidate,
    key: candidate.id,
    className: candidate.id === facts.winner && "winner",
  }));
  return section(
    "Candidates",
    element(
      "div",
      { class: "controls narrow-only" },
      menu(
        "Sort by",
        "sort",
        sortedBy.name,
        figures.map(({ name }) => [name, name]),
      ),
    ),
    table("Candidates", "stacks", columns, rows),
    paragraph(
      "Costs are for one example of the search set. Only the finalists have select and test scores.",
      "quiet small",
    ),
  );
}

function notesOn(candidate) {
  const isUnderWay = candidate.status === "pending" && candidate.trials_done > 0;
  return isUnderWay ? `${candidate.notes}, ${whole(candidate.trials_done)} answered` : candidate.notes;
}

/** The harnesses of `test.also`, and the scores with the models of `test.models`. */
function testedBesideSection() {
  const { only_tested: onlyTested, by_model: byModel } = facts.test;
  const models = Object.keys(byModel[0]?.scores ?? {});
  const keyed = (rows) => rows.map((row, index) => ({ ...row, key: index }));
  const nameColumn = { name: "harness", className: "text", cell: (row) => row.name };
  if (models.length > 1) {
    const columns = models.map((model) => ({
      name: `${scoreName("test")} with ${model}`,
      className: "number",
      cell: (row) => (row.scores[model] === null ? "missing" : percent(row.scores[model])),
    }));
    return section(
      "The test on each model",
      table("Scores by model", "stacks", [nameColumn, ...columns], keyed(byModel)),
    );
  }
  if (onlyTested.length === 0) return null;
  const scoreColumn = { name: scoreName("test"), className: "number", cell: (row) => percent(row.score) };
  return section(
    "Tested, but not searched",
    table("Other harnesses", "compact", [nameColumn, scoreColumn], keyed(onlyTested)),
  );
}

function descentSection() {
  const entries = facts.descent.map(({ id, depth }) => {
    const candidate = findCandidate(id);
    const parents = candidate.parents.map((parent) => findCandidate(parent).name).join(" and ");
    const standing = candidate.scores.search
      ? `${scoreName("search")} ${percent(candidate.scores.search.score)}`
      : candidate.status;
    const origin = isSeed(candidate)
      ? "seed"
      : [link(`iteration ${candidate.iteration}`, ["iteration", candidate.iteration]), parents && `, from ${parents}`];
    return element(
      "li",
      { style: `--depth: ${Math.min(depth, DEEPEST_INDENT)}`, "data-key": id, "aria-level": depth + 1 },
      paragraph([
        candidateLink(candidate),
        roleBadges(candidate),
        element("span", { class: "quiet small" }, ` · ${standing} · `, origin),
      ]),
      candidate.hypothesis && paragraph(shortened(candidate.hypothesis, 600), "clamped small"),
    );
  });
  const fruitless = facts.iterations.filter((iteration) => iteration.candidates.length === 0);
  const linksToFruitless = fruitless.map(({ number }) => link(`iteration ${number}`, ["iteration", number]));
  return section(
    "What was tried",
    element("ul", { class: "descent", "aria-label": "Descent" }, entries),
    fruitless.length > 0 && paragraph(["No candidate came of ", joined(linksToFruitless, ", "), "."]),
  );
}
