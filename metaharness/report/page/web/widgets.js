// The pieces that several views use. A control changes an option in the address, with `setOptions`.

// A longer text shows its start and its end, with the rest folded away between them.
const LONG_TEXT = { characters: 2400, start: 700, end: 900 };

const paragraph = (content, className) => element("p", { class: className }, content);
const badge = (text, tone = "quiet") => element("span", { class: `badge ${tone}` }, text);
const command = (text) => element("code", { class: "command" }, text);
const panel = (key, tone, ...content) => element("div", { class: `panel ${tone}`, "data-key": key }, content);
const joined = (items, separator) =>
  items.filter(Boolean).flatMap((item, index) => (index ? [separator, item] : [item]));

function section(title, ...content) {
  return element("section", { "data-key": title }, element("h2", {}, title), content);
}

/** Return the address of a view, as in `#candidate/3?show=failed`. */
function addressOf(path, options = {}) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value)).toString();
  return `#${path.map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

function link(content, path, options) {
  return element("a", { href: addressOf(path, options) }, content);
}

function candidateLink(candidate, options) {
  return link(candidate.name, ["candidate", candidate.id], options);
}

function roleBadges(candidate) {
  const badges = [
    isLeader(candidate) && badge(facts.winner ? "★ winner" : "★ leader", "good"),
    candidate.id === facts.baseline && badge("baseline", "seed"),
    facts.frontier.includes(candidate.id) && badge("frontier", "accent"),
  ];
  return badges.filter(Boolean).map((role) => [" ", role]);
}

/** Say how an example went with a sign and a word, so that colour is never the only cue. */
function outcomeMark(score) {
  if (score >= 1) return element("b", { class: "good" }, "✓ pass");
  if (score <= 0) return element("b", { class: "bad" }, "✗ fail");
  return element("b", { class: "warning" }, `◐ ${significant(Math.min(score, 0.999), 3)}`);
}

/** Show pairs of a name and its content. A pair that is not present is left out. */
function definitions(className, pairs) {
  const entries = pairs.filter(Boolean).map(([name, content]) => {
    return element("div", { "data-key": name }, element("dt", {}, name), element("dd", {}, content));
  });
  return element("dl", { class: className }, entries);
}

function scoreName(split) {
  return `${split} ${facts.metric === "mean" ? "score" : facts.metric}`;
}

/** A candidate's score on each split that it has one on, and what an example of the search set costs it. */
function scoresAndCosts(candidate) {
  const scores = Object.entries(candidate.scores).map(([split, { score, interval }]) => [
    scoreName(split),
    [
      element("b", {}, percent(score)),
      interval && element("div", { class: "quiet small" }, `95%: ${intervalText(interval)}`),
    ],
  ]);
  const costs = ["context_tokens", "calls", "seconds", "usd"]
    .filter((axis) => costAxes().includes(axis) && axis in candidate.costs)
    .map((axis) => costWithUnit(axis, candidate.costs[axis]));
  return [
    definitions("figures", scores),
    costs.length > 0 && paragraph(`For each search example: ${costs.join(", ")}.`, "quiet small"),
  ];
}

/** Return the kinds of cost that this run has measured. */
function costAxes() {
  const isMeasured = (axis) => facts.candidates.some((candidate) => candidate.costs[axis] > 0);
  return Object.keys(COST_NAMES).filter((axis) => axis === facts.cost_axis || isMeasured(axis));
}

/**
 * Each column has a `name`, a function `cell` of the row, and perhaps a `className` and a `heading` to show in place of
 * its name. Each row has a `key`. With the class "stacks", the rows become cards on a narrow screen.
 */
function table(title, className, columns, rows) {
  const shown = columns.filter(Boolean);
  const headings = shown.map((column) => {
    const attributes = { scope: "col", class: column.className, "data-key": column.name, "aria-sort": column.sorted };
    return element("th", attributes, column.heading ?? column.name);
  });
  const cellsOf = (row) =>
    shown.map((column, index) => {
      const attributes = { class: column.className, "data-key": column.name, "data-label": index > 0 && column.name };
      return element("td", attributes, column.cell(row));
    });
  const body = rows.map((row) => element("tr", { class: row.className, "data-key": row.key }, cellsOf(row)));
  const head = element("thead", {}, element("tr", {}, headings));
  const grid = element("table", { class: className, "aria-label": title }, head, element("tbody", {}, body));
  return element("div", { class: "scrolls", "data-key": title }, grid);
}

/** A menu that sets one option. `choices` are pairs of a value and its text. */
function menu(label, option, chosen, choices) {
  const items = choices.map(([value, text]) => {
    return element("option", { value, "data-key": value, selected: String(value) === String(chosen) }, text);
  });
  const onchange = (event) => setOptions({ [option]: event.target.value, page: null });
  const select = element("select", { id: `choose-${option}`, "aria-label": label, onchange }, items);
  return element("label", { "data-key": `menu ${option}` }, `${label} `, select);
}

function folded(summary, ...content) {
  return element("details", { class: "folded" }, element("summary", {}, summary), content);
}

/** Show text as it was written. A \boxed{...} is marked, since that is where a solution has its answer. */
function verbatim(text) {
  const pieces = text.split(/(\\boxed\{(?:[^{}]|\{[^{}]*\})+\})/);
  return element(
    "pre",
    {},
    pieces.map((piece, index) => (index % 2 ? element("mark", {}, piece) : piece)),
  );
}

function longText(text) {
  if (text.length <= LONG_TEXT.characters) return verbatim(text);
  const startEnds = boundaryNear(text, LONG_TEXT.start);
  const endStarts = boundaryNear(text, text.length - LONG_TEXT.end);
  const middle = text.slice(startEnds, endStarts);
  return [
    verbatim(text.slice(0, startEnds)),
    folded(`${whole(middle.length)} more characters`, verbatim(middle)),
    verbatim(text.slice(endStarts)),
  ];
}

/** Return the start of the next line if that is near, and otherwise a position that is not inside a character. */
function boundaryNear(text, position) {
  const lineEnd = text.indexOf("\n", position);
  if (lineEnd !== -1 && lineEnd - position < 200) return lineEnd + 1;
  return text.codePointAt(position - 1) > 0xffff ? position + 1 : position;
}

/** Show any JSON value. Its texts keep their line breaks, and get no quotes or escapes. */
function valueView(value) {
  if (typeof value === "string") return value ? longText(value) : paragraph("(empty)", "quiet");
  const json = JSON.stringify(value ?? null);
  const isBrief = json.length <= 80 && !json.includes("\\n");
  if (isBrief || typeof value !== "object") return verbatim(json);
  if (Array.isArray(value) && value.every((member) => typeof member === "number")) return longText(value.join(", "));
  if (Array.isArray(value) && value.every(isChatMessage)) return value.map(chatMessage);
  const nameOf = (key) => (Array.isArray(value) ? `${Number(key) + 1}.` : key);
  return definitions(
    "fields",
    Object.entries(value).map(([key, member]) => [nameOf(key), valueView(member)]),
  );
}

/** One entry of a conversation or a trace, under the name of who or what it comes from. */
function message(who, content, tone = "") {
  return element("div", { class: `message ${tone}` }, paragraph(who, "who"), content);
}

function isChatMessage(value) {
  return typeof value?.role === "string" && Object.keys(value).length === 2 && "content" in value;
}

function chatMessage({ role, content, tool_calls: toolCalls }) {
  const body = Array.isArray(content) ? content.map(partView) : valueView(content ?? "");
  const hasOnlyToolCalls = !content && toolCalls?.length > 0;
  return [
    !hasOnlyToolCalls && message(role, body, role === "assistant" ? "accent" : ""),
    (toolCalls ?? []).map(toolCall),
  ];
}

function partView(part) {
  if (typeof part?.text === "string") return longText(part.text);
  return part?.type === "image_url"
    ? paragraph(`[an image: ${shortened(String(part.image_url?.url), 80)}]`, "quiet")
    : valueView(part);
}

function toolCall({ function: called }) {
  let given = called?.arguments ?? "";
  try {
    given = JSON.parse(given);
  } catch {
    // A model's arguments need not be JSON, and then they are shown as it wrote them.
  }
  return message(`asks for the tool ${called?.name}`, valueView(given), "accent");
}
