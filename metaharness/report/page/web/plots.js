// The two plots of the overview. Each point is a link, so that it works with a keyboard and a screen reader too.

const PLOT = { width: 420, height: 270, left: 50, right: 408, top: 16, bottom: 228 };
const LOG_SCALE_RATIO = 50; // Costs that differ by more get a logarithmic axis.
const MARKERS = {
  leader: "M0-8 2.2-2.9 7.6-2.5 3.5 1.1 4.7 6.5 0 3.7-4.7 6.5-3.5 1.1-7.6-2.5-2.2-2.9Z",
  seed: "M-3.5-3.5h7v7h-7Z",
  control: "M0-4.5 4.5 3.5h-9Z",
  proposed: "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
};

// The id of the one point in each plot that Tab stops at. The arrow keys lead to the others.
const tabStops = new Map();

function plotsSection(options) {
  const scored = facts.candidates.filter((candidate) => candidate.scores.search);
  if (scored.length === 0) return section("How the search went", paragraph("No candidate has a score yet.", "quiet"));
  const intervals =
    facts.metric === "mean"
      ? "Bars are 95% intervals."
      : `There are no bars, since ${facts.metric} is not a mean of examples' scores. The verdict has its interval.`;
  return section(
    "How the search went",
    element("div", { class: "columns" }, progressPlot(options), frontierPlot(scored, options)),
    legend(scored),
    paragraph(`${intervals} A point opens its candidate, and the arrow keys move between points.`, "quiet small"),
  );
}

/** The best score so far, against the evaluations or the dollars that it took. */
function progressPlot(options) {
  const evaluated = facts.candidates.filter((candidate) => isPresent(candidate.usd_after));
  const choices = [["evaluations", "evaluations"]];
  if (evaluated.some((candidate) => candidate.usd_after > 0)) choices.push(["usd", "dollars spent"]);
  const inDollars = options.progress === "usd" && choices.length > 1;
  evaluated.sort((first, second) => (inDollars ? first.usd_after - second.usd_after : first.id - second.id));

  const points = [];
  const bestSoFar = [];
  let spent = 0;
  for (const [index, candidate] of evaluated.entries()) {
    spent = candidate.usd_after;
    const x = inDollars ? spent : index + 1;
    const score = candidate.scores.search?.score;
    const where = inDollars ? `after ${totalDollars(spent)} of the search` : `evaluation ${x}`;
    if (isPresent(score)) points.push({ candidate, x, where });
    const best = Math.max(candidate.may_win ? score : -Infinity, bestSoFar.at(-1)?.score ?? -Infinity);
    if (best > -Infinity) bestSoFar.push({ x, score: best });
  }
  const xAxis = linearAxis(0, inDollars ? spent : evaluated.length, inDollars ? 0 : 1);
  return element(
    "figure",
    {},
    element(
      "figcaption",
      { class: "controls" },
      menu("Best so far against", "progress", inDollars ? "usd" : "evaluations", choices),
    ),
    plot("Best so far", points, bestSoFar, xAxis, inDollars ? "dollars spent on the search, in all" : "evaluations"),
  );
}

function frontierPlot(scored, options) {
  const axis = costAxes().includes(options.cost) ? options.cost : facts.cost_axis;
  const points = scored
    .filter((candidate) => axis in candidate.costs)
    .map((candidate) => {
      const x = candidate.costs[axis];
      return { candidate, x, where: `${costWithUnit(axis, x)} an example` };
    });
  points.sort((first, second) => first.x - second.x);

  const bestAtEachCost = [];
  for (const { candidate, x } of points) {
    const score = candidate.scores.search.score;
    const counts = axis === facts.cost_axis ? facts.frontier.includes(candidate.id) : candidate.may_win;
    if (counts && score > (bestAtEachCost.at(-1)?.score ?? -Infinity)) bestAtEachCost.push({ x, score });
  }
  const xAxis = costAxis(points.map((point) => point.x));
  const choices = costAxes().map((name) => [name, COST_NAMES[name]]);
  return element(
    "figure",
    {},
    element("figcaption", { class: "controls" }, menu("Score against", "cost", axis, choices)),
    plot(
      "Score against cost",
      points,
      bestAtEachCost,
      xAxis,
      `${COST_NAMES[axis]} for each example${xAxis.remark ?? ""}`,
    ),
  );
}

// An axis has its `ticks`, and a function `share` that says how far along it a value lies, from 0 to 1.

function linearAxis(low, high, leastStep = 0) {
  const roughStep = Math.max((high - low || 1) / 5, leastStep);
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= roughStep * 0.999);
  const first = Math.floor(low / step + 1e-9);
  const last = Math.max(first + 1, Math.ceil(high / step - 1e-9));
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  return { ticks, share: (value) => (value / step - first) / (last - first) };
}

function costAxis(costs) {
  const positive = costs.filter((cost) => cost > 0);
  const highest = Math.max(0, ...positive);
  if (highest <= LOG_SCALE_RATIO * Math.min(...positive)) return linearAxis(0, highest);
  const first = Math.floor(Math.log10(Math.min(...positive)));
  const last = Math.ceil(Math.log10(highest));
  const powers = Array.from({ length: last - first + 1 }, (_, index) => 10 ** (first + index));
  // A logarithm has no 0, so a cost of 0 gets a place of its own, one step before the others.
  const hasZero = positive.length < costs.length;
  const start = hasZero ? first - 1 : first;
  return {
    ticks: hasZero ? [0, ...powers] : powers,
    share: (value) => (value > 0 ? (Math.log10(value) - start) / (last - start) : 0),
    remark: " (log scale)",
  };
}

function scoreAxis(points) {
  const scores = points.flatMap(({ candidate }) => candidate.scores.search.interval ?? candidate.scores.search.score);
  const low = Math.min(...scores);
  const high = Math.max(...scores);
  return high - low > 0.01 ? linearAxis(low, high) : linearAxis(0, 1);
}

/** Draw points, and a line that rises in `steps`. */
function plot(title, points, steps, xAxis, xName) {
  const yAxis = scoreAxis(points);
  const xOf = (value) => PLOT.left + xAxis.share(value) * (PLOT.right - PLOT.left);
  const yOf = (score) => PLOT.bottom - yAxis.share(score) * (PLOT.bottom - PLOT.top);
  const path = steps.map(({ x, score }, index) => (index ? `H${xOf(x)}V${yOf(score)}` : `M${xOf(x)} ${yOf(score)}`));

  const ids = points.map(({ candidate }) => candidate.id);
  const tabStop = [tabStops.get(title), facts.winner, facts.frontier[0], ids[0]].find((id) => ids.includes(id));
  const weight = ({ candidate }) => 2 * isLeader(candidate) + Number(facts.frontier.includes(candidate.id));
  const weightiestOnTop = [...points].sort((first, second) => weight(first) - weight(second));
  return element(
    "svg",
    {
      viewBox: `0 0 ${PLOT.width} ${PLOT.height}`,
      role: "group",
      "aria-label": title,
      onkeydown: (event) => moveFocus(event, ids),
    },
    axesOf(xAxis, xOf, xName, yAxis, yOf),
    element("path", { class: "best", d: path.join("") }),
    element(
      "g",
      { "aria-hidden": "true" },
      points.map((point) => intervalBar(point.candidate, xOf(point.x), yOf)),
    ),
    weightiestOnTop.map((point) => {
      return pointLink(
        title,
        point,
        xOf(point.x),
        yOf(point.candidate.scores.search.score),
        point.candidate.id === tabStop,
      );
    }),
  );
}

function axesOf(xAxis, xOf, xName, yAxis, yOf) {
  const label = (x, y, anchor, text) => element("text", { x, y, "text-anchor": anchor }, text);
  const gridLine = (x1, y1, x2, y2) => element("line", { class: "grid", x1, y1, x2, y2 });
  const middleOfHeight = (PLOT.top + PLOT.bottom) / 2;
  return element(
    "g",
    { class: "axes" },
    yAxis.ticks.map((tick) => gridLine(PLOT.left, yOf(tick), PLOT.right, yOf(tick))),
    yAxis.ticks.map((tick) => label(PLOT.left - 4, yOf(tick) + 4, "end", `${significant(100 * tick, 4)}%`)),
    xAxis.ticks.map((tick) => gridLine(xOf(tick), PLOT.top, xOf(tick), PLOT.bottom)),
    xAxis.ticks.map((tick) => label(xOf(tick), PLOT.bottom + 18, "middle", significant(tick, 3))),
    label((PLOT.left + PLOT.right) / 2, PLOT.height - 6, "middle", xName),
    element(
      "g",
      { transform: `translate(9 ${middleOfHeight}) rotate(-90)` },
      label(0, 0, "middle", scoreName("search")),
    ),
  );
}

function intervalBar(candidate, x, yOf) {
  const interval = candidate.scores.search.interval;
  if (!interval) return null;
  const [low, high] = interval.map(yOf);
  return element("line", { class: `interval ${pointClass(candidate)}`, x1: x, x2: x, y1: low, y2: high });
}

function shapeOf(candidate) {
  if (isLeader(candidate)) return "leader";
  if (candidate.is_control) return "control";
  return isSeed(candidate) ? "seed" : "proposed";
}

function pointClass(candidate) {
  return `point ${shapeOf(candidate)} ${facts.frontier.includes(candidate.id) ? "frontier" : ""}`;
}

function pointLink(title, { candidate, where }, x, y, isTabStop) {
  const { score, interval } = candidate.scores.search;
  const description = [
    `${candidate.id} ${candidate.name}`,
    `${scoreName("search")} ${percent(score)}${interval ? ` (${intervalText(interval)})` : ""}`,
    where,
  ];
  const attributes = {
    href: addressOf(["candidate", candidate.id]),
    class: pointClass(candidate),
    transform: `translate(${x} ${y})`,
    tabindex: isTabStop ? 0 : -1,
    "aria-label": description.join(", "),
    "data-key": candidate.id,
    "data-plot": title,
    "data-tooltip": description.join("\n"),
    onpointerenter: (event) => showTooltip(event.currentTarget),
    onpointerleave: hideTooltip,
  };
  return svgLink(
    attributes,
    element("circle", { class: "reach", r: isLeader(candidate) ? 10 : 7 }),
    element("path", { class: "marker", d: MARKERS[shapeOf(candidate)] }),
    nameBeside(candidate, x),
  );
}

function nameBeside(candidate, x) {
  if (!isLeader(candidate) && candidate.id !== facts.baseline) return null;
  const isOnTheRight = x > PLOT.width / 2;
  const attributes = { class: "name", x: isOnTheRight ? -9 : 9, y: isLeader(candidate) ? -7 : 14 };
  return element(
    "text",
    { ...attributes, "text-anchor": isOnTheRight ? "end" : "start" },
    shortened(candidate.name, 26),
  );
}

function legend(scored) {
  const entry = (className, shape, text) => {
    const marker = element("path", { class: "marker", d: MARKERS[shape] });
    const picture = element(
      "svg",
      { viewBox: "-9 -9 18 18", class: `point ${className}`, "aria-hidden": "true" },
      marker,
    );
    return element("span", {}, picture, text);
  };
  return element(
    "p",
    { class: "legend small" },
    entry("leader", "leader", facts.winner ? "winner" : "leader"),
    entry("frontier", "proposed", `filled: on the frontier of ${COST_NAMES[facts.cost_axis]}`),
    entry("", "proposed", "proposed"),
    entry("seed", "seed", "seed"),
    scored.some((candidate) => candidate.is_control) && entry("", "control", "control, which calls no model"),
  );
}

/** `ids` are those of the plot's points, from left to right. */
function moveFocus(event, ids) {
  const direction = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  if (!direction || event.altKey) return;
  event.preventDefault();
  const nextId = ids[ids.indexOf(Number(event.target.dataset.key)) + direction];
  event.currentTarget.querySelector(`a[data-key="${nextId}"]`)?.focus();
}

function showTooltip(point) {
  const tooltip = document.getElementById("tooltip");
  tooltip.textContent = point.dataset.tooltip;
  tooltip.hidden = false;
  const marker = point.querySelector(".reach").getBoundingClientRect();
  const rightmost = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  tooltip.style.left = `${scrollX + Math.max(4, Math.min(marker.left - tooltip.offsetWidth / 2, rightmost))}px`;
  tooltip.style.top = `${scrollY + marker.bottom + 8}px`;
}

function hideTooltip() {
  document.getElementById("tooltip").hidden = true;
}

document.addEventListener("focusin", ({ target: point }) => {
  if (!point.dataset?.plot) return;
  for (const other of point.ownerSVGElement.querySelectorAll("a"))
    other.setAttribute("tabindex", other === point ? 0 : -1);
  tabStops.set(point.dataset.plot, Number(point.dataset.key));
  showTooltip(point);
});
document.addEventListener("focusout", hideTooltip);
document.addEventListener("keydown", (event) => event.key === "Escape" && hideTooltip());
