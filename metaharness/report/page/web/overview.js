// The overview: did it work, which one to ship, how the search went, and what it cost.

const DEEPEST_INDENT = 8;
const SPLIT_NAMES = { train: "train", search: "search", select: "select", test: "test", must_pass: "must-pass" };

function overview(_path, options) {
  const isOver = facts.state.kind === "finished";
  const body = [
    verdictPanel(),
    !(isOver && facts.test && !facts.test.is_outdated) && statePanel(),
    setUp(),
    shippingSection(),
    plotsSection(options),
    candidatesSection(options),
    facts.test && testedBesideSection(),
    descentSection(),
    spendingSection(),
  ];
  return { title: "Overview", body };
}

function verdictPanel() {
  if (!facts.test) {
    const leader = facts.frontier.length > 0 && findCandidate(facts.frontier[0]);
    return panel(
      "verdict",
      "",
      element("h1", {}, "No verdict yet."),
      leader &&
        paragraph(
          ["The best on the search set is ", candidateLink(leader), `, at ${percent(leader.scores.search.score)}.`],
          "lead",
        ),
      paragraph("A search score flatters. The held-out test judges on examples that the search never saw."),
    );
  }
  const { verdict, headline, sentences, is_outdated: isOutdated } = facts.test;
  const [finding, ...caveats] = sentences;
  return panel(
    "verdict",
    { gain: "good", loss: "bad", "no winner": "bad" }[verdict] ?? "warning",
    element("h1", {}, headline),
    isOutdated && paragraph(element("b", {}, "The search has gone on since this test.")),
    paragraph(withLinks(finding, [facts.baseline, facts.winner, facts.test.closest]), "lead"),
    element(
      "ul",
      {},
      caveats.map((caveat) => element("li", {}, caveat)),
    ),
  );
}

/** Turn the names of these candidates in a sentence into links. */
function withLinks(sentence, ids) {
  const byName = new Map(
    ids
      .filter(Boolean)
      .map(findCandidate)
      .map((candidate) => [candidate.name, candidate]),
  );
  const names = [...byName.keys()].map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const pieces = sentence.split(new RegExp(`(?<=^|, |seed |is )(${names})(?= against|[,:])`));
  return pieces.map((piece, index) => (index % 2 ? candidateLink(byName.get(piece)) : piece));
}

function setUp() {
  const about = facts.set_up;
  const datasets = facts.datasets.map(({ name, sizes }) => {
    const splits = Object.entries(sizes).filter(([, size]) => size > 0);
    const title = name === "file" ? (about.data_file ?? name) : name;
    return element(
      "div",
      {},
      `${title}: ${splits.map(([split, size]) => `${whole(size)} ${SPLIT_NAMES[split]}`).join(", ")}`,
    );
  });
  const proposers = about.proposers.map((name) => (name === "ask" ? "outside, through ask and tell" : name)).join(", ");
  const pairs = [
    ["frozen model", about.model],
    about.application ? ["application", `${about.application} (${about.entry})`] : ["task", about.task],
    ["examples", datasets],
    about.trials > 1 && ["trials of each", about.trials],
    proposers && ["proposer", about.proposer_model ? `${proposers}, with ${about.proposer_model}` : proposers],
    about.goal && ["goal", about.goal],
  ];
  return element("div", { "data-key": "set-up", id: "set-up" }, definitions("figures", pairs));
}

function shippingSection() {
  const leader = facts.candidates.find(isLeader);
  if (!leader || facts.test?.verdict === "no winner") return null;
  const baseline = facts.baseline && findCandidate(facts.baseline);
  const card = (candidate) => {
    const heading = element("h3", {}, candidateLink(candidate), roleBadges(candidate));
    const failures = link("Where it still fails", ["candidate", candidate.id], { show: "failed", at: "examples" });
    return panel(candidate.id, "", heading, scoresAndCosts(candidate), paragraph(failures, "small"));
  };
  const cards = element("div", { class: "columns" }, card(leader), baseline && baseline !== leader && card(baseline));
  return facts.winner
    ? section("Which one to ship", cards, shippingAdvice(leader, baseline))
    : section("The best so far", cards);
}

function shippingAdvice(winner, baseline) {
  const isApplication = Boolean(facts.set_up.application);
  const exporting = (candidate) => {
    const isTheDefault = candidate === winner && !facts.test.is_outdated;
    const choice = isTheDefault ? "" : ` candidate=${candidate.id}`;
    return command(`metaharness export ${facts.run_argument}${choice} to=${isApplication ? "better.patch" : "winner"}`);
  };
  const keepTheSeed = (reason, seed) => {
    if (isApplication) return paragraph(`${reason} Keep the application as it is.`);
    return [paragraph(`${reason} To export the seed ${seed.name}:`), exporting(seed)];
  };
  if (facts.test.verdict === "loss")
    return keepTheSeed("The winner of the search lost to the baseline in the test.", baseline);
  if (isSeed(winner)) return keepTheSeed("Nothing that was proposed did better.", winner);
  if (facts.test.verdict === "gain")
    return [paragraph("The winner beat the baseline in the test. To export it:"), exporting(winner)];
  return [
    paragraph("The test cannot tell the winner from the baseline. To export the winner all the same:"),
    exporting(winner),
  ];
}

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

function spendingSection() {
  if (facts.spending.length === 0) return section("What it cost", paragraph("No model has been called yet.", "quiet"));
  const rows = facts.spending.flatMap((phase) => [
    { ...phase, key: phase.covers, className: "total" },
    ...phase.shares.map((share) => ({ ...share, key: `${phase.covers} ${share.covers}`, className: "share" })),
  ]);
  if (facts.spending.length > 1) {
    const total = (figure) => facts.spending.reduce((sum, phase) => sum + phase[figure], 0);
    rows.push({
      covers: "The whole run",
      calls: total("calls"),
      tokens: total("tokens"),
      usd: total("usd"),
      key: "all",
      className: "total",
    });
  }
  const columns = [
    { name: "spent on", className: "text", cell: (row) => row.covers },
    { name: "calls", className: "number", cell: (row) => whole(row.calls) },
    { name: "tokens", className: "number", cell: (row) => whole(row.tokens) },
    facts.priced && { name: "dollars", className: "number", cell: (row) => totalDollars(row.usd) },
  ];
  return section(
    "What it cost",
    table("Spending", "compact", columns, rows),
    !facts.priced && paragraph("A model of this run has no known price, so there are no dollars.", "quiet small"),
    facts.set_up.proposers.includes("ask") &&
      paragraph("A proposer that works through ask and tell is not metered.", "quiet small"),
  );
}
