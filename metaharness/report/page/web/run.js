// The run's data. A saved page holds all of it, and a live page asks its server.

const REQUEST_MILLISECONDS = 30000;
const PARTS_KEPT = 24;

let facts = JSON.parse(document.getElementById("facts").textContent);
const loadedParts = new Map();
const keysInOrderShown = new Map(); // Of the examples that each candidate has answered, by its id.

/** The address in the browser names something that this run does not have. */
class NotFound extends Error {}

/** The server of a live page gives no answer, or cannot read the run. */
class ServerTrouble extends Error {}

function findCandidate(id) {
  const candidate = facts.candidates.find((candidate) => String(candidate.id) === String(id));
  if (!candidate) throw new NotFound(id ? `This run has no candidate ${id}.` : "This link names no candidate.");
  return candidate;
}

const isSeed = (candidate) => candidate.iteration === 0;

/** The best on the search set stands in for the winner until there has been a test. */
const isLeader = (candidate) => candidate.id === (facts.winner ?? facts.frontier[0]);

/** Return the candidate to compare one with, or null. `against` is an id or "none", if the reader has chosen. */
function counterpartOf(candidate, against) {
  if (against === "none") return null;
  if (against) return findCandidate(against);
  const opensAgainstBaseline = candidate.id === facts.winner && candidate.id !== facts.baseline;
  const id = opensAgainstBaseline ? facts.baseline : candidate.parents[0];
  return id ? findCandidate(id) : null;
}

async function askServer(address) {
  let response;
  let text;
  try {
    response = await fetch(address, { signal: AbortSignal.timeout(REQUEST_MILLISECONDS) });
    text = await response.text();
  } catch {
    throw new ServerTrouble("The report's server no longer answers.");
  }
  if (!response.ok) throw new ServerTrouble(`The report's server cannot read the run. ${text}`);
  return JSON.parse(text);
}

/** Return a part that the saved page holds as base64 of gzipped JSON, or null if it was left out. */
async function unpack(address) {
  const base64 = document.getElementById(address)?.textContent;
  if (!base64) return null;
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Return a part of the report, or null. A live page asks for it again when its `revision` has changed. */
async function loadPart(address, revision = "") {
  let loaded = loadedParts.get(address);
  if (loaded?.revision !== revision) {
    loaded = { revision, part: await (facts.is_live ? askServer(address) : unpack(address)) };
  }
  loadedParts.delete(address); // A Map keeps its order, so the part that was used longest ago comes first.
  loadedParts.set(address, loaded);
  if (loadedParts.size > PARTS_KEPT) loadedParts.delete(loadedParts.keys().next().value);
  return loaded.part;
}

function revisionOf(candidate) {
  return `${candidate.status} ${candidate.trials_done} ${candidate.scores.search?.score}`;
}

/** Return the input and target of each example, by key. More become known until one candidate is complete. */
function loadExamples() {
  const areAllKnown = facts.candidates.some((candidate) => candidate.status === "complete");
  return loadPart("examples", areAllKnown ? "all" : facts.candidates.map(revisionOf).join());
}

/** Answers that arrive while a reader watches go after those that were there, so that no row moves. */
async function loadAnswers(candidate) {
  const answers = await loadPart(`answers/${candidate.id}`, revisionOf(candidate));
  const keys = new Set([...(keysInOrderShown.get(candidate.id) ?? []), ...answers.rows.map((row) => row.key)]);
  keysInOrderShown.set(candidate.id, keys);
  const rowsByKey = new Map(answers.rows.map((row) => [row.key, row]));
  return { ...answers, rows: [...keys].map((key) => rowsByKey.get(key)).filter(Boolean) };
}

/** Return the text of each file by its path, with null for one that this candidate lacks. */
async function loadFiles(candidate) {
  const original = await loadPart("original", facts.candidates.length);
  return new Map(Object.entries({ ...original, ...(await loadPart(`code/${candidate.id}`)) }));
}

/** Return the events of a trace, or null if there is no such trace or the saved page leaves it out. */
async function loadTrace(candidate, name) {
  if (facts.is_live) return loadPart(`trace/${candidate.id}/${encodeURIComponent(name)}`, revisionOf(candidate));
  const bundleNumbers = (await loadPart(`traces/${candidate.id}`)) ?? {};
  if (!Object.hasOwn(bundleNumbers, name)) return null;
  return (await loadPart(`traces/${candidate.id}/${bundleNumbers[name]}`))[name];
}
