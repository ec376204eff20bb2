// The table of a candidate's answers, with its filters, and the summary of which labels it confuses.

const ROWS_ON_A_PAGE = 50;
const LABELS_SHOWN = 8;
const MISTAKES_NAMED = 3; // For each label.
const ROUNDING = 1e-9;
const FILTERS = {
  all: { name: "All", keeps: () => true },
  failed: { name: "Failed", keeps: (row) => row.score < 1 },
  fixed: { name: "Fixed", keeps: (row) => row.change > ROUNDING, compares: true },
  broken: { name: "Broken", keeps: (row) => row.change < -ROUNDING, compares: true },
};

const meanOf = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

/** Return a row for each example that a candidate has answered, with the other one's answer to it, if that has one. */
async function loadRows(candidate, other) {
  const [examples, answers, otherAnswers] = await Promise.all([
    loadExamples(),
    loadAnswers(candidate),
    other && loadAnswers(other),
  ]);
  const otherRows = new Map((otherAnswers?.rows ?? []).map((row) => [row.key, { ...row, score: meanOf(row.scores) }]));
  return answers.rows.map((row) => {
    const score = meanOf(row.scores);
    const otherRow = otherRows.get(row.key);
    return { ...row, ...examples[row.key], score, other: otherRow, change: otherRow ? score - otherRow.score : 0 };
  });
}

/** Return the search set's rows that the options `label` and `find` leave. */
function matchingRows(rows, options) {
  const words = (options.find ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  return rows.filter((row) => {
    if (row.must_pass || (options.label && row.target !== options.label)) return false;
    const text =
      words.length > 0
        ? [row.key, row.input, row.target, row.answer, row.feedback, row.error].join(" ").toLowerCase()
        : "";
    return words.every((word) => text.includes(word));
  });
}

/** Without another candidate, nothing is fixed or broken, and so those two filters do not apply. */
function filterIn(options, other) {
  const filter = Object.hasOwn(FILTERS, options.show) ? FILTERS[options.show] : FILTERS.all;
  return filter.compares && !other ? FILTERS.all : filter;
}

function traceName(key, trial) {
  return trial > 1 ? `${key}.trial${trial}` : key;
}

function examplesSection(candidate, other, rows, options) {
  const matching = matchingRows(rows, options);
  const filter = filterIn(options, other);
  const shown = matching.filter(filter.keeps);
  const pages = Math.max(1, Math.ceil(shown.length / ROWS_ON_A_PAGE));
  const page = Math.min(Math.max(1, Number.parseInt(options.page) || 1), pages);
  const onThisPage = shown.slice((page - 1) * ROWS_ON_A_PAGE, page * ROWS_ON_A_PAGE);

  const buttons = Object.entries(FILTERS)
    .filter(([, { compares }]) => other || !compares)
    .map(([show, choice]) => {
      const attributes = { "aria-pressed": String(choice === filter), onclick: () => setOptions({ show, page: null }) };
      return element("button", attributes, `${choice.name} ${whole(matching.filter(choice.keeps).length)}`);
    });
  const labels = [...new Set(labelledRows(rows).map((row) => row.target))].sort();
  const searchBox = element("input", {
    id: "find",
    type: "search",
    value: options.find ?? "",
    placeholder: "Search the examples",
    "aria-label": "Search the examples",
    oninput: (event) => setOptions({ find: event.target.value, page: null }),
  });
  const isFractional = rows.some((row) => row.score > 0 && row.score < 1);
  const content = section(
    "Its answers on the search set",
    element(
      "div",
      { class: "controls", "data-key": "filters" },
      element("div", { class: "buttons", role: "group", "aria-label": "Show" }, buttons),
      labels.length > 0 &&
        menu("Label", "label", options.label ?? "", [["", "any"], ...labels.map((label) => [label, label])]),
      searchBox,
    ),
    isFractional &&
      paragraph("Failed is any score below 1. Fixed is any score that rose, and broken any that fell.", "quiet small"),
    pager(page, pages, shown.length),
    onThisPage.length > 0 && answersTable("Answers", candidate, other, onThisPage, options),
  );
  content.id = "at-examples";
  return content;
}

function pager(page, pages, count) {
  const button = (text, target) => {
    const exists = target >= 1 && target <= pages;
    return element(
      "button",
      { "aria-disabled": String(!exists), onclick: () => exists && setOptions({ page: target }) },
      text,
    );
  };
  const first = (page - 1) * ROWS_ON_A_PAGE + 1;
  let position = count === 0 ? "No example matches." : counted(count, "example");
  if (pages > 1) position = `${whole(first)} to ${whole(Math.min(count, page * ROWS_ON_A_PAGE))} of ${position}`;
  const status = element("span", { class: "quiet small", role: "status" }, position);
  return element(
    "div",
    { class: "controls", "data-key": "pager" },
    status,
    pages > 1 && [button("Previous page", page - 1), button("Next page", page + 1)],
  );
}

function answersTable(title, candidate, other, rows, { against, show, label, find }) {
  const clamped = (text, className = "") => text && element("div", { class: `clamped ${className}` }, text);
  const traceLink = (row) =>
    link(row.key, ["trace", candidate.id, traceName(row.key, row.trial)], { against, show, label, find });
  const columns = [
    { name: "example", className: "short", cell: traceLink },
    { name: "score", className: "short", cell: scoreCell },
    { name: "input", className: "text long", cell: (row) => clamped(row.input && shortened(row.input, 400)) },
    rows.some((row) => row.target) && { name: "target", className: "text", cell: (row) => clamped(row.target) },
    {
      name: "answer",
      className: "text",
      cell: (row) => [
        clamped(row.answer),
        row.cut_off && badge("a reply was cut off", "warning"),
        row.crashed && badge("the harness failed", "bad"),
      ],
    },
    rows.some((row) => row.feedback || row.error) && {
      name: "feedback",
      className: "text",
      cell: (row) => [clamped(row.feedback), clamped(row.error, "bad")],
    },
    other && {
      name: `under ${other.name}`,
      className: "text",
      cell: (row) => (row.other ? [outcomeMark(row.other.score), clamped(row.other.answer, "quiet")] : "not scored"),
    },
  ];
  return table(title, "stacks", columns, rows);
}

function scoreCell(row) {
  const passed = row.scores.filter((score) => score >= 1).length;
  const remarks = [
    FILTERS.fixed.keeps(row) && "↑ fixed",
    FILTERS.broken.keeps(row) && "↓ broken",
    row.scores.length > 1 && `${passed} of ${row.scores.length} trials`,
  ];
  return [outcomeMark(row.score), remarks.filter(Boolean).map((remark) => element("div", { class: "small" }, remark))];
}

/** Return the search set's rows from data sets that have labels. */
function labelledRows(rows) {
  const prefixes = facts.datasets.filter((dataset) => dataset.labels.length > 0).map((dataset) => `${dataset.name}/`);
  return rows.filter((row) => !row.must_pass && row.target && prefixes.some((prefix) => row.key.startsWith(prefix)));
}

function confusionSection(rows) {
  const plain = (text) =>
    text
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, " ")
      .trim() || text;
  const allLabels = facts.datasets.flatMap((dataset) => dataset.labels);
  const labelsByPlainForm = new Map(allLabels.map((label) => [plain(label), label]));
  const takenFor = (row) => {
    if (!row.answer) return "(no answer)";
    const notALabel = `“${shortened(row.answer, 40)}”`;
    return allLabels.includes(row.answer) ? row.answer : (labelsByPlainForm.get(plain(row.answer)) ?? notALabel);
  };
  const labels = [...groupBy(labelledRows(rows), (row) => row.target)].map(([label, ofLabel]) => {
    const missed = ofLabel.filter(FILTERS.failed.keeps);
    const mistakes = [...groupBy(missed, takenFor)].sort(([, first], [, second]) => second.length - first.length);
    return { key: label, examples: ofLabel.length, missed: missed.length, mistakes };
  });
  const withMisses = labels.filter((label) => label.missed > 0).sort((first, second) => second.missed - first.missed);
  if (withMisses.length === 0) return null;

  const showMisses = async (label) => {
    await setOptions({ label, show: "failed", find: null, page: null });
    document.getElementById("choose-label").focus({ preventScroll: true });
    document.getElementById("at-examples").scrollIntoView();
  };
  const columns = [
    {
      name: "label",
      className: "text",
      cell: ({ key }) => element("button", { class: "plain", onclick: () => showMisses(key) }, key),
    },
    { name: "missed", className: "number", cell: (label) => `${whole(label.missed)} of ${whole(label.examples)}` },
    {
      name: "taken for",
      className: "text",
      cell: (label) => commonestMistakes(label.mistakes),
    },
  ];
  const hasOtherAnswers = withMisses.some((label) => label.mistakes.some(([answer]) => answer.startsWith("“")));
  const rest = withMisses.slice(LABELS_SHOWN);
  return section(
    "Labels that it confuses",
    table("Confusion", "compact", columns, withMisses.slice(0, LABELS_SHOWN)),
    rest.length > 0 &&
      folded(`${counted(rest.length, "more label")} with misses`, table("More confusion", "compact", columns, rest)),
    hasOtherAnswers && paragraph("An answer in quotation marks is none of the labels.", "quiet small"),
  );
}

/** `mistakes` are pairs of an answer and the rows that have it, with the commonest first. */
function commonestMistakes(mistakes) {
  const named = mistakes.slice(0, MISTAKES_NAMED).map(([answer, rows]) => `${answer} (${rows.length})`);
  const others = mistakes.slice(MISTAKES_NAMED).flatMap(([, rows]) => rows);
  return others.length > 0 ? `${named.join(", ")}, others (${others.length})` : named.join(", ");
}
