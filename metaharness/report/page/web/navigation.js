// Shows the view that the address names, and keeps a live page up to date.
// An address is #VIEW/ARGUMENT/...?OPTION=VALUE. A view is a function of its arguments and options, and returns a
// title and a body.

const POLL_MILLISECONDS = 2000;
const VIEWS = { "": overview, candidate: candidateView, trace: traceView, iteration: iterationView };

let latestRequest = 0; // A view that has been overtaken while it loaded is not shown.
let shownVisit = null; // The entry of the browser's history that is on screen.
let shownVersion = null;
const places = new Map(); // Where the reader was in each visit that they have left.

function currentRoute() {
  const [path, query = ""] = location.hash.slice(1).split("?");
  return { path, options: Object.fromEntries(new URLSearchParams(query)) };
}

/** Change options of the current view. That adds nothing to the browser's history. */
function setOptions(changes) {
  const { path, options } = currentRoute();
  history.replaceState(history.state, "", `#${path}${addressOf([], { ...options, at: null, ...changes }).slice(1)}`);
  return showView();
}

/** Each entry of the browser's history gets a name, by which it is known again after Back or Forward. */
function currentVisit() {
  if (!history.state?.visit) history.replaceState({ visit: `${Date.now()} ${Math.random()}` }, "");
  return history.state.visit;
}

async function viewAtAddress() {
  const { path, options } = currentRoute();
  const [name, ...viewArguments] = path.split("/").map(decodeURIComponent);
  if (!Object.hasOwn(VIEWS, name)) throw new NotFound(`This report has no page named ${name}.`);
  try {
    return await VIEWS[name](viewArguments, options);
  } catch (error) {
    if (!(error instanceof NotFound && facts.is_live)) throw error;
    facts = await askServer("facts"); // The link may be to something that is newer than this tab.
    return VIEWS[name](viewArguments, options);
  }
}

function messageView(error) {
  let title = "This cannot be shown";
  let text = `Something went wrong: ${error.message}`;
  if (error instanceof NotFound || error instanceof URIError) {
    title = "Not found";
    text = error instanceof NotFound ? error.message : "This link is cut off, or mistyped.";
  } else if (error instanceof ServerTrouble) {
    text = "It will appear when the report's server answers again.";
  } else {
    reportError(error);
  }
  return { title, body: [element("h1", {}, title), paragraph(text), paragraph(link("Go to the overview", []))] };
}

async function showView() {
  const request = ++latestRequest;
  const visit = currentVisit();
  const isNewView = visit !== shownVisit;
  document.body.classList.toggle("busy", isNewView);
  let view;
  try {
    view = await viewAtAddress();
  } catch (error) {
    if (error instanceof ServerTrouble) connection.trouble = error.message;
    const keepsWhatIsShown = error instanceof ServerTrouble && !isNewView;
    view = keepsWhatIsShown ? null : messageView(error);
  }
  if (request !== latestRequest) return;

  document.body.classList.remove("busy");
  update(document.querySelector("header"), pageHeader());
  if (!view) return;
  document.title = `${view.title} · ${facts.name} · metaharness`;
  const main = element("main", {}, view.body);
  main.querySelector("h1").setAttribute("tabindex", -1);
  if (isNewView) changeView(main, visit);
  else update(document.querySelector("main"), main);
}

/** Put another view on screen. Back and Forward return to where the reader was, and a link starts at its top. */
function changeView(main, visit) {
  const focusedId = document.activeElement?.id;
  const isFirstView = shownVisit === null;
  if (!isFirstView) places.set(shownVisit, currentPlace());
  shownVisit = visit;
  hideTooltip();
  document.querySelector("main").replaceWith(main);

  const place = places.get(visit);
  if (place) {
    returnTo(place, main);
    return;
  }
  const anchor = document.getElementById(`at-${currentRoute().options.at}`);
  scrollTo(0, 0);
  anchor?.scrollIntoView();
  if (isFirstView && history.state.scroll) scrollTo(0, history.state.scroll); // The page has been reloaded.
  // A control that the new view has too, such as Next, keeps the focus.
  const start =
    (focusedId && document.getElementById(focusedId)) || anchor?.querySelector("button") || main.querySelector("h1");
  if (!isFirstView) start.focus({ preventScroll: true });
}

function currentPlace() {
  const main = document.querySelector("main");
  const href = document.activeElement?.getAttribute("href");
  return {
    scroll: scrollY,
    href,
    occurrence: linksTo(href, main).indexOf(document.activeElement),
    open: [...main.querySelectorAll("details")].map((details) => details.open),
  };
}

function returnTo(place, main) {
  main.querySelectorAll("details").forEach((details, index) => (details.open = place.open[index] ?? details.open));
  scrollTo(0, place.scroll);
  (linksTo(place.href, main)[place.occurrence] ?? main.querySelector("h1")).focus({ preventScroll: true });
}

function linksTo(href, main) {
  return [...main.querySelectorAll("a[href]")].filter((anchor) => anchor.getAttribute("href") === href);
}

async function followRun() {
  const troubleBefore = connection.trouble;
  let hasChanged = false;
  try {
    const version = await askServer("version");
    hasChanged = version !== shownVersion;
    if (hasChanged) facts = await askServer("facts");
    shownVersion = version;
    connection.trouble = "";
    connection.answeredAt = Date.now() / 1000;
  } catch (error) {
    connection.trouble = error.message;
  }
  if (hasChanged || connection.trouble !== troubleBefore) await showView();
  setTimeout(followRun, POLL_MILLISECONDS);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", showView);
addEventListener("beforeunload", () => history.replaceState({ ...history.state, scroll: scrollY }, ""));
showView();
if (facts.is_live) setTimeout(followRun, POLL_MILLISECONDS);
