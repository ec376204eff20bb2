// Puts figures into words.

const COST_NAMES = {
  context_tokens: "context tokens",
  tokens: "tokens",
  calls: "model calls",
  usd: "dollars",
  seconds: "seconds",
};

const percent = (share) => `${inPercent(share)}%`;
const whole = (number) => Math.round(number).toLocaleString("en");
const significant = (number, digits) => number.toLocaleString("en", { maximumSignificantDigits: digits });
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const clockTime = (seconds) =>
  new Date(1000 * seconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

/** Round as the command line does. There an exact tie such as 56.25 goes to the even digit, where `toFixed` goes up. */
function inPercent(share) {
  const value = 100 * share;
  return value % 1 === 0.25 ? (value - 0.05).toFixed(1) : value.toFixed(1);
}

function intervalText([low, high]) {
  return `${inPercent(low)} to ${inPercent(high)}`;
}

/** A total has as many decimals as the command line gives it. */
function totalDollars(usd) {
  const decimals = usd > 0 && usd < 1 ? 4 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals })}`;
}

/** What one example or one call costs, on one of the axes in COST_NAMES. */
function costText(axis, cost) {
  if (axis === "usd") return `$${significant(cost, 2)}`;
  if (axis === "seconds") return cost.toFixed(2);
  return cost < 10 ? significant(cost, 2) : whole(cost);
}

function costWithUnit(axis, cost) {
  if (axis === "usd") return costText(axis, cost);
  const unit = axis === "calls" && cost === 1 ? "model call" : COST_NAMES[axis];
  return `${costText(axis, cost)} ${unit}`;
}

function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (minutes < 90) return `${minutes} min`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function shortened(text, maxCharacters) {
  const characters = [...text];
  return characters.length <= maxCharacters ? text : `${characters.slice(0, maxCharacters - 1).join("")}…`;
}
