// The overview: did it work, which one to ship, how the search went, and what it cost.

const SPLIT_NAMES = { train: "train", search: "search", select: "select", test: "test", must_pass: "must-pass" };

function overview(_path, options) {
  const isOver = facts.state.kind === "finished" && !facts.state.advice;
  const body = [
    verdictPanel(),
    !isOver && statePanel(),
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
