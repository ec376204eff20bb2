// An iteration: what the proposer handed in, and its transcript.

const STEP_VIEWS = {
  prompt: ({ content }) => message("it was told", valueView(content)),
  thought: ({ content }) => message("thought", paragraph(content, "prose quiet")),
  said: ({ content }) => message("said", paragraph(content, "prose"), "accent"),
  tool: ({ name, content }) => message(`tool: ${name}`, toolArguments(content)),
  "tool output": ({ content }) =>
    folded(
      `Output: ${shortened(content.trim().split("\n")[0], 80) || "(empty)"}`,
      message("output", valueView(content), "shell"),
    ),
  output: ({ content }) => message("printed", valueView(content), "shell"),
  repair: ({ content }) => message("✗ it was asked to repair", valueView(content), "bad"),
};

function toolArguments(given) {
  const isNamed = given !== null && typeof given === "object" && !Array.isArray(given);
  return isNamed
    ? definitions(
        "fields",
        Object.entries(given).map(([name, value]) => [name, valueView(value)]),
      )
    : valueView(given);
}

async function iterationView([number]) {
  const iteration = facts.iterations.find((recorded) => String(recorded.number) === number);
  if (!iteration) throw new NotFound(number ? `This run has no iteration ${number}.` : "This link names no iteration.");
  const steps = await loadPart(`iteration/${number}`);
  const notes = steps.find((step) => step.kind === "notes");
  const transcript = steps.filter((step) => step !== notes).map((step) => STEP_VIEWS[step.kind](step));
  const isOutside = iteration.proposer === "ask";
  const neighbours = [
    { id: "previous", text: "← Previous iteration", target: iteration.number - 1 },
    { id: "next", text: "Next iteration →", target: iteration.number + 1 },
  ].filter(({ target }) => facts.iterations.some((recorded) => recorded.number === target));
  const body = [
    element("h1", {}, `Iteration ${number}: ${isOutside ? "an outside proposer" : iteration.proposer}`),
    element(
      "nav",
      { class: "controls", "aria-label": "Iterations" },
      neighbours.map(({ id, text, target }) => element("a", { id, href: addressOf(["iteration", target]) }, text)),
    ),
    !isOutside && paragraph(aboutTheTurn(iteration), "quiet"),
    iteration.problem && panel("problem", "bad", `✗ Something went wrong: ${iteration.problem}.`),
    section(
      "What it handed in",
      iteration.candidates.length > 0
        ? iteration.candidates.map(findCandidate).map(proposalPanel)
        : paragraph("Nothing."),
    ),
    notes && section("Its notes", paragraph(notes.content, "prose")),
    section(
      "Transcript",
      iteration.files_read.length > 0 &&
        folded(`It read ${counted(iteration.files_read.length, "file")}`, verbatim(iteration.files_read.join("\n"))),
      transcript.length > 0
        ? transcript
        : paragraph(
            isOutside ? "It worked through ask and tell, so its transcript is not in the run." : "It left none.",
          ),
    ),
  ];
  return { title: `Iteration ${number}`, body };
}

function aboutTheTurn({ seconds, cost }) {
  const time = `The turn took ${duration(seconds)}.`;
  if (!cost?.calls) return time;
  const dollars = facts.priced ? `, for ${totalDollars(cost.usd)}` : "";
  return `${time} The proposer's model made ${counted(cost.calls, "call")} of ${whole(cost.tokens)} tokens in all${dollars}.`;
}

function proposalPanel(candidate) {
  const standing = candidate.scores.search && `${scoreName("search")} ${percent(candidate.scores.search.score)}`;
  return panel(
    candidate.id,
    "",
    element("h3", {}, candidateLink(candidate), roleBadges(candidate)),
    paragraph(joined([standing, notesOn(candidate)], " · "), "quiet small"),
    candidate.hypothesis && paragraph(candidate.hypothesis, "prose"),
  );
}
