"use strict";
// Text from users and models enters the page only as text nodes. The one piece of markup is our own figure.
// Each view is a function that returns the nodes to show. The address's hash names the view and its arguments.

const POLL_MILLISECONDS = 2000;
const DIFF_CONTEXT_LINES = 3;

let facts = JSON.parse(document.getElementById("facts").textContent);
const isLive = facts === null; // A live page asks its server for the facts and the traces.
const tracesByCandidate = new Map();

// Building blocks

/** Make an element. Children may be nested in arrays, and those that are null, undefined or false are left out. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) node.append(child);
  }
  return node;
}

const percent = (share) => (share === null ? "" : `${(100 * share).toFixed(1)}%`);
const findCandidate = (id) => facts.candidates.find((candidate) => candidate.id === Number(id));
const link = (text, ...route) => element("a", { href: `#${route.map(encodeURIComponent).join("/")}` }, text);
const paragraph = (text, className = "") => element("p", { className }, text);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 1));

/** One entry of a conversation or a trace, under a title. */
function entry(title, content, className = "") {
  return element("div", { className: `turn ${className}` }, element("b", {}, title), element("pre", {}, asText(content)));
}

function tableRow(cellTag, cells) {
  return element("tr", {}, cells.map((cell) => element(cellTag, {}, cell)));
}

// The overview

function candidateRow(candidate) {
  return tableRow("td", [
    candidate.id,
    link(candidate.name, "candidate", candidate.id),
    candidate.score === null ? candidate.status : percent(candidate.score),
    percent(candidate.test_score),
    candidate.context_tokens === null ? "" : Math.round(candidate.context_tokens).toLocaleString("en"),
    candidate.seconds?.toFixed(2) ?? "",
    candidate.usd ? `$${Number(candidate.usd.toPrecision(2))}` : "",
    [candidate.frontier && "frontier", candidate.notes].filter(Boolean).join(", "),
  ]);
}

function overview() {
  const [verdict, ...reasons] = facts.verdict;
  const headings = tableRow("th", ["id", "name", "search", "test", "context", "seconds", "dollars", "notes"]);
  return [
    element(
      "div",
      { className: "verdict" },
      element("h1", {}, verdict),
      reasons.map((reason) => paragraph(reason)),
      paragraph(facts.spend, "quiet"),
    ),
    element("div", { innerHTML: facts.figure }),
    element("h2", {}, "Candidates"),
    element("table", {}, headings, facts.candidates.map(candidateRow)),
    element("h2", {}, "The proposer's reasoning"),
    facts.iterations.map(({ number, proposer }) => paragraph(link(`Iteration ${number}: ${proposer}`, "iteration", number))),
  ];
}

// An iteration

function iterationView(number) {
  const { proposer, problem, steps, candidates } = facts.iterations.find((iteration) => iteration.number === Number(number));
  const entries = steps.map(([kind, text]) => entry(kind, text, kind === "said" ? "assistant" : ""));
  return [
    element("h1", {}, `Iteration ${number}: ${proposer}`),
    paragraph(problem, "bad"),
    candidates.map(findCandidate).map((candidate) => paragraph(link(candidate.name, "candidate", candidate.id))),
    entries.length ? entries : paragraph("It left no transcript."),
  ];
}

// A candidate

function linksToTraces(candidate, examples) {
  const links = examples.map((example) =>
    Object.assign(link(example, "trace", candidate.id, example), { className: candidate.scores[example] >= 1 ? "good" : "bad" }),
  );
  return element("div", { className: "examples" }, links);
}

function comparison(candidate, other, choices) {
  const examples = Object.keys(candidate.scores);
  const fixed = examples.filter((example) => candidate.scores[example] > other.scores[example]);
  const broken = examples.filter((example) => candidate.scores[example] < other.scores[example]);
  const chooser = element(
    "select",
    { ariaLabel: "Compare with", onchange: (event) => (location.hash = `candidate/${candidate.id}/${event.target.value}`) },
    choices.map((choice) => element("option", { value: choice.id, selected: choice === other }, `${choice.id} ${choice.name}`)),
  );
  return [
    element("h2", {}, "Against ", chooser),
    paragraph(`Fixed ${fixed.length}`),
    linksToTraces(candidate, fixed),
    paragraph(`Broke ${broken.length}`),
    linksToTraces(candidate, broken),
    element("pre", { className: "code" }, diff(other.source, candidate.source)),
  ];
}

function candidateView(id, otherId) {
  const candidate = findCandidate(id);
  const others = facts.candidates.filter((other) => other !== candidate);
  const other = findCandidate(otherId) ?? others.find((earlier) => earlier.id < candidate.id) ?? others[0];
  return [
    element("h1", {}, candidate.name),
    paragraph([candidate.status, percent(candidate.score), candidate.notes].filter(Boolean).join(" · "), "quiet"),
    Object.entries(candidate.metrics).map(([name, value]) => paragraph(`${name}: ${Number(value.toPrecision(3))}`, "quiet")),
    candidate.iteration > 0 && paragraph(link(`From iteration ${candidate.iteration}`, "iteration", candidate.iteration)),
    candidate.hypothesis && entry("hypothesis", candidate.hypothesis),
    candidate.reason && entry("reason", candidate.reason, "error"),
    other && comparison(candidate, other, others),
    element("details", { open: !other }, element("summary", {}, "Code"), element("pre", { className: "code" }, candidate.source)),
    element("h2", {}, "Traces"),
    linksToTraces(candidate, Object.keys(candidate.scores)),
  ];
}

/** Return every line of two texts as kept, removed or added, by their longest common subsequence. */
function alignLines(oldLines, newLines) {
  // common[i][j] is the length of that subsequence for the old lines from i on and the new lines from j on.
  const common = Array.from({ length: oldLines.length + 1 }, () => new Uint16Array(newLines.length + 1));
  for (let i = oldLines.length - 1; i >= 0; i--) {
    for (let j = newLines.length - 1; j >= 0; j--) {
      common[i][j] = oldLines[i] === newLines[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  let i = 0;
  let j = 0;
  while (i < oldLines.length || j < newLines.length) {
    const hasOld = i < oldLines.length;
    if (hasOld && oldLines[i] === newLines[j]) {
      lines.push({ className: "", text: `  ${newLines[j]}` });
      i++;
      j++;
    } else if (j === newLines.length || (hasOld && common[i + 1][j] >= common[i][j + 1])) {
      lines.push({ className: "bad", text: `- ${oldLines[i]}` });
      i++;
    } else {
      lines.push({ className: "good", text: `+ ${newLines[j]}` });
      j++;
    }
  }
  return lines;
}

function diff(before, after) {
  const oldLines = before.split("\n");
  const newLines = after.split("\n");
  if (oldLines.length * newLines.length > 2e7) return "These are too long to compare here: use `metaharness diff`.";
  const lines = alignLines(oldLines, newLines);
  const isNearAChange = (index) =>
    lines.slice(Math.max(0, index - DIFF_CONTEXT_LINES), index + DIFF_CONTEXT_LINES + 1).some((line) => line.className);
  return lines.map(({ className, text }, index) => {
    if (isNearAChange(index)) return element("span", { className }, text);
    return isNearAChange(index - 1) ? element("span", {}, "…") : null;
  });
}

// A trace

/** Return a candidate's traces by name, or undefined if the file leaves them out. */
async function loadTraces(id) {
  if (isLive) return (await fetch(`traces/${id}`)).json();
  const base64 = document.getElementById(`traces-${id}`)?.textContent;
  if (base64 && !tracesByCandidate.has(id)) {
    const gzipped = new Blob([Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))]);
    const json = new Response(gzipped.stream().pipeThrough(new DecompressionStream("gzip")));
    tracesByCandidate.set(id, await json.json());
  }
  return tracesByCandidate.get(id);
}

function textOf(content) {
  if (!Array.isArray(content)) return content ?? "";
  return content.map((part) => part.text ?? `[${part.type}]`).join("\n");
}

function toolCallsOf(message) {
  return (message.tool_calls ?? []).map(({ function: call }) => entry(`calls ${call?.name}`, call?.arguments ?? "", "assistant"));
}

function modelCall({ messages, reply, refused, repeats }) {
  const title = repeats ? `A model call, going on from the first ${repeats} messages of the last` : "A model call";
  const request = messages.map((message) => [entry(message.role, textOf(message.content)), toolCallsOf(message)]);
  if (!reply) return [paragraph(title, "quiet"), request, entry("refused", refused, "error")];
  return [
    paragraph(title, "quiet"),
    request,
    reply.reasoning && entry("reasoning", reply.reasoning, "assistant"),
    entry(`model, after reading ${reply.prompt_tokens ?? 0} tokens`, reply.text, "assistant"),
    toolCallsOf(reply),
  ];
}

function traceEvent({ event, ...fields }) {
  switch (event) {
    case "llm":
      return modelCall(fields);
    case "shell":
      return entry(`shell, exit code ${fields.exit_code}`, `$ ${fields.command}\n${fields.output}`);
    case "result": {
      const text = `answer: ${asText(fields.answer)}\ntarget: ${asText(fields.target)}\n${fields.feedback ?? ""}`;
      return entry(`score ${fields.score}`, text, fields.score >= 1 ? "good" : "error");
    }
    default:
      return entry(event, fields.text ?? fields.value ?? fields, event === "error" ? "error" : "");
  }
}

async function traceView(id, name) {
  const traces = await loadTraces(id);
  const heading = element("h1", {}, link(findCandidate(id).name, "candidate", id), ` on ${name}`);
  if (!traces) return [heading, paragraph("This file leaves out these traces, for its size: use --watch, or a larger trace_mb=.")];

  // The other trials of the same example are related, and so is the learning on its data set.
  const withoutTrial = (traceName) => traceName.split(".trial")[0];
  const [dataset] = name.split("/");
  const relatedNames = [withoutTrial(name), `${dataset}/learn`];
  const related = Object.keys(traces).filter((other) => other !== name && relatedNames.includes(withoutTrial(other)));
  return [heading, related.map((other) => paragraph(link(other, "trace", id, other))), (traces[name] ?? []).map(traceEvent)];
}

// Routing, and following a live run

const VIEWS = { candidate: candidateView, iteration: iterationView, trace: traceView };

async function showView() {
  const hash = location.hash;
  const [viewName, ...viewArguments] = hash.slice(1).split("/").map(decodeURIComponent);
  const view = VIEWS[viewName] ?? overview;
  const body = await view(...viewArguments);
  document.title = `${facts.name} · metaharness`;
  if (hash !== location.hash) return; // The reader has moved on meanwhile.
  document.querySelector("main").replaceWith(element("main", {}, paragraph(link(facts.name), "quiet"), body));
}

/** Only the overview and an unfinished candidate are refreshed. Other views hold still, so that they can be read. */
function viewFollowsTheRun() {
  const [viewName, id] = location.hash.slice(1).split("/");
  return !viewName || (viewName === "candidate" && ["pending", "stopped"].includes(findCandidate(id)?.status));
}

async function followRun(shownVersion) {
  try {
    const version = await (await fetch("version")).text();
    if (version !== shownVersion && (!facts || viewFollowsTheRun())) {
      facts = await (await fetch("facts")).json();
      shownVersion = version;
      await showView();
    }
  } catch (error) {
    console.warn(error); // The server may be away for a while.
  } finally {
    setTimeout(followRun, POLL_MILLISECONDS, shownVersion);
  }
}

addEventListener("hashchange", () => showView().then(() => scrollTo(0, 0)));
if (isLive) followRun();
else showView();
