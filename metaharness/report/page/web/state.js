// Shows whether the run is going on, and whether this page still follows it.

const STATE_LOOKS = {
  running: { sign: "▶", tone: "accent" },
  waiting: { sign: "…", tone: "warning" },
  finished: { sign: "✓", tone: "good" },
  stopped: { sign: "■", tone: "bad" },
};

// While the server of a live page gives no answer: what is wrong, and when it last answered.
const connection = { trouble: "", answeredAt: facts.gathered_at };

/** A page that is saved, or has lost its server, knows only how things were. */
function isOutOfDate() {
  return !facts.is_live || connection.trouble !== "";
}

function stateTitle() {
  const { kind, title } = facts.state;
  if (connection.trouble) return `Last known: ${title.toLowerCase()}`;
  return kind === "running" && !facts.is_live ? `${title} when this page was saved` : title;
}

function pageHeader() {
  const { sign, tone } = connection.trouble ? { sign: "?", tone: "warning" } : STATE_LOOKS[facts.state.kind];
  const state = element("span", { id: "state", role: "status" }, badge(`${sign} ${stateTitle()}`, tone));
  const home = element("nav", { "aria-label": "Run" }, link(`Overview of ${facts.name}`, []));
  return element("header", {}, element("div", { class: "bar" }, home, state), connection.trouble && troubleNotice());
}

function troubleNotice() {
  const notice = panel(
    "trouble",
    "warning",
    paragraph(element("b", {}, connection.trouble)),
    paragraph(
      `This page shows the run as it was on ${clockTime(connection.answeredAt)}. It follows the run again after:`,
    ),
    command(`metaharness report ${facts.run_argument} --watch port=${location.port}`),
  );
  notice.setAttribute("role", "alert");
  return notice;
}

function statePanel() {
  const state = facts.state;
  const isRunning = state.kind === "running";
  return panel(
    "state",
    state.kind === "finished" ? "" : STATE_LOOKS[state.kind].tone,
    element("h2", {}, stateTitle()),
    paragraph(state.detail),
    state.total > 0 && progressBar(state),
    isRunning && !isOutOfDate() && element("p", { "data-key": "time left" }, timeLeft(state.seconds_left)),
    state.kind === "stopped" && state.changed_at && paragraph(`Its last news is from ${clockTime(state.changed_at)}.`),
    state.advice && element("p", { "data-key": "advice" }, state.advice),
    state.command && command(state.command),
    isRunning && !facts.is_live && savedWhileRunning(state),
  );
}

function progressBar({ done, total, unit }) {
  const bar = element("progress", { value: done, max: total, "aria-label": "Progress of the current step" });
  return element("p", { "data-key": "progress" }, bar, `${whole(done)} of ${whole(total)} ${unit}`);
}

function timeLeft(seconds) {
  return seconds === null ? "It is too early to tell the time left." : `About ${duration(seconds)} left.`;
}

function savedWhileRunning({ seconds_left: seconds }) {
  const timeThen = seconds === null ? "" : `, with about ${duration(seconds)} left`;
  return [
    paragraph(`That was on ${clockTime(facts.gathered_at)}${timeThen}. To follow the run:`),
    command(`metaharness report ${facts.run_argument} --watch`),
  ];
}
