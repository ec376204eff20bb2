// A trace: the result of one example first, and then how it came about, beside the other candidate's.

async function traceView([id, ...nameParts], options) {
  const candidate = findCandidate(id);
  const other = counterpartOf(candidate, options.against);
  const name = nameParts.join("/");
  const [rows, answers] = await Promise.all([loadRows(candidate, other), loadAnswers(candidate)]);
  const pages = Math.max(1, Number.parseInt(options.pages) || 1);
  if (answers.learning.includes(name)) return learningView(candidate, name, pages);

  const [, key, trial = 1] = name.match(/^(.*?)(?:\.trial(\d+))?$/s);
  const row = rows.find((answered) => answered.key === key);
  if (!row || Number(trial) < 1 || Number(trial) > row.scores.length) {
    throw new NotFound(name ? `${candidate.name} has no trace named ${name}.` : "This link names no trace.");
  }
  const sides = [{ candidate, row, events: await loadTrace(candidate, name) }];
  if (other) sides.push({ candidate: other, row: row.other, events: row.other && (await loadTrace(other, name)) });

  const { against, show, label, find } = options;
  const listOptions = { against, show, label, find };
  const neighbours = neighboursOf(row, rows, options, other);
  const page = Math.floor(neighbours.indexOf(row) / ROWS_ON_A_PAGE) + 1;
  const body = [
    element("h1", {}, candidateLink(candidate, { ...listOptions, page, at: "examples" }), ` on ${name}`),
    element(
      "div",
      { class: "controls", "data-key": "navigation" },
      neighbourLinks(candidate, row, neighbours, listOptions),
      comparisonMenu(candidate, other),
    ),
    row.scores.length > 1 && trialLinks(candidate, row, Number(trial), listOptions),
    element(
      "div",
      { class: "columns", "data-key": "results" },
      sides.map((side) => resultPanel(side, Number(trial))),
    ),
    inputPanel(sides),
    element(
      "div",
      { class: "columns", "data-key": "steps" },
      sides.filter((side) => side.row).map((side) => stepsSection(side, pages)),
    ),
  ];
  return { title: `${name} under ${candidate.name} (candidate ${candidate.id})`, body };
}

async function learningView(candidate, name, pages) {
  const events = await loadTrace(candidate, name);
  const heading = element("h1", {}, candidateLink(candidate), ` learning on ${name.replace(/\/learn$/, "")}`);
  return {
    title: `${name} under ${candidate.name} (candidate ${candidate.id})`,
    body: [heading, events ? eventList(events, pages) : paragraph(LEFT_OUT)],
  };
}

/** Return the rows that Previous and Next lead through: those of the table that the reader came from. */
function neighboursOf(row, rows, options, other) {
  const filtered = matchingRows(rows, options).filter(filterIn(options, other).keeps);
  return filtered.includes(row) ? filtered : rows.filter(({ must_pass: mustPass }) => mustPass === row.must_pass);
}

function neighbourLinks(candidate, row, neighbours, options) {
  const index = neighbours.indexOf(row);
  // At either end the link stays, without an address, so that it can keep the focus.
  const linkTo = (id, text, neighbour) => {
    const href = neighbour && addressOf(["trace", candidate.id, traceName(neighbour.key, neighbour.trial)], options);
    return element("a", { id, href, role: "link", tabindex: 0, "aria-disabled": !neighbour && "true" }, text);
  };
  const isFiltered =
    ["failed", "fixed", "broken"].includes(options.show) && neighbours.every(FILTERS[options.show].keeps);
  const kind = isFiltered ? ` ${options.show}` : "";
  return element(
    "nav",
    { class: "controls", "aria-label": "Examples" },
    linkTo("previous", "← Previous", neighbours[index - 1]),
    element("span", { class: "quiet" }, `${whole(index + 1)} of ${whole(neighbours.length)}${kind}`),
    linkTo("next", "Next →", neighbours[index + 1]),
  );
}

function trialLinks(candidate, row, shownTrial, options) {
  const links = row.scores.map((score, index) => {
    const href = addressOf(["trace", candidate.id, traceName(row.key, index + 1)], options);
    const isShown = index + 1 === shownTrial;
    const text = `Trial ${index + 1}${isShown ? " (shown)" : ""}`;
    return element(
      "span",
      {},
      element("a", { id: `trial-${index + 1}`, href, "aria-current": isShown && "page" }, text),
      " ",
      outcomeMark(score),
    );
  });
  return element("nav", { class: "controls", "aria-label": "Trials", "data-key": "trials" }, links);
}

function lastEvent(events, kind) {
  return events?.findLast(({ event }) => event === kind);
}

function resultPanel({ candidate, row, events }, trial) {
  const score = row?.scores[trial - 1];
  if (!isPresent(score)) {
    const heading = element("h2", {}, candidate.name);
    return panel(candidate.id, "result", heading, paragraph("It was not scored on this example."));
  }
  const result = lastEvent(events, "result");
  const error = lastEvent(events, "error");
  const calls = (events ?? []).filter(({ event }) => event === "llm");
  let tone = "warning";
  if (score >= 1) tone = "good";
  if (score <= 0) tone = "bad";
  return panel(
    candidate.id,
    `result ${tone}`,
    element("h2", {}, outcomeMark(score), ` · ${candidate.name}`),
    result && resultFields(result, { withTarget: result.target !== "" }),
    error && definitions("fields", [["error", valueView(error.text)]]),
    calls.some((call) => call.reply?.finish_reason === "length") && paragraph("⚠ A reply was cut off."),
    result && paragraph(joined([counted(calls.length, "model call"), ...timeAndCost(result)], " · "), "small"),
  );
}

function inputPanel(sides) {
  const input = sides.map(({ events }) => lastEvent(events, "input")).find(Boolean);
  return input && panel("input", "", element("h3", {}, "Input"), valueView(input.text ?? input.value));
}

function stepsSection({ candidate, events }, pages) {
  const heading = element("h2", {}, `What ${candidate.name} did`);
  const steps = events?.filter(({ event }) => !["input", "result"].includes(event));
  let whyEmpty = "It called nothing, and logged nothing.";
  if (!events) whyEmpty = facts.is_live ? "The run has no file for this trace." : `Its trace is missing. ${LEFT_OUT}`;
  const content = steps?.length > 0 ? eventList(steps, pages) : paragraph(whyEmpty, "quiet");
  return element("section", { class: "steps", "data-key": candidate.id }, heading, content);
}
