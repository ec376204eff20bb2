// Shows the events of a trace, which docs/run-folder.md lists.

const EVENTS_SHOWN = 200; // The rest of a longer trace, such as one of learning, comes in further pages.
const BRIEF_SETTING_CHARACTERS = 60;

const EVENT_VIEWS = {
  llm: modelCall,
  judge: judgeCall,
  retrieval: retrievalStep,
  shell: shellStep,
  tool: toolStep,
  trajectory: trajectoryStep,
  verifier: ({ output, rewards }) =>
    step(
      "The task's tests",
      message(`rewards: ${JSON.stringify(rewards)}`, valueView(withoutColours(output)), "shell"),
    ),
  embed: ({ texts }) => step("Embedding", folded(counted(texts.length, "text"), valueView(texts))),
  input: (fields) => message("input", valueView(fields.text ?? fields.value)),
  result: (fields) => step(outcomeMark(fields.score), resultFields(fields, { withTarget: true })),
  log: ({ fields }) => message("logged", valueView(fields)),
  print: ({ text }) => message("printed", valueView(text)),
  retry: ({ after }) => message("the attempt started again, after", valueView(after), "bad"),
  refused: ({ call, text }) => message(`✗ refused: ${call}`, valueView(text), "bad"),
  error: ({ text }) => message("✗ error", valueView(text), "bad"),
};

function eventView({ event, ...fields }) {
  return Object.hasOwn(EVENT_VIEWS, event) ? EVENT_VIEWS[event](fields) : message(event, valueView(fields));
}

function step(title, ...content) {
  return element("div", { class: "step" }, element("h3", {}, title), content);
}

/** Return "0.52 s" and "$0.0003", as far as they are known. */
function timeAndCost({ seconds, usd }) {
  return [isPresent(seconds) && `${costText("seconds", seconds)} s`, usd > 0 && costText("usd", usd)];
}

function resultFields({ answer, target, feedback, metrics }, { withTarget }) {
  return definitions("fields", [
    ["answer", valueView(answer)],
    withTarget && isPresent(target) && ["target", valueView(target)],
    feedback && ["feedback", valueView(feedback)],
    ...Object.entries(metrics ?? {}).map(([name, value]) => [`figure: ${name}`, significant(value, 3)]),
  ]);
}

function modelCall({ number, messages, reply, refused, repeats, dropped, seconds, usd, options, ...settings }) {
  const usage = reply && `${whole(reply.prompt_tokens ?? 0)} tokens in, ${whole(reply.completion_tokens ?? 0)} out`;
  const droppedParameters = (dropped ?? []).filter((name) => name !== "usage");
  const warnings = [
    reply?.finish_reason === "length" && `⚠ The reply was cut off, with max_tokens=${settings.max_tokens}.`,
    reply &&
      !["stop", "length", "tool_calls", undefined].includes(reply.finish_reason) &&
      `⚠ The reply ended with: ${reply.finish_reason}.`,
    droppedParameters.length > 0 && `⚠ The provider dropped ${droppedParameters.join(", ")}.`,
    dropped?.includes("usage") && "⚠ The provider reported no usage, so the counts of tokens are estimates.",
  ];
  return step(
    `Model call ${number}`,
    paragraph(joined([usage, ...timeAndCost({ seconds, usd })], " · "), "quiet small"),
    callSettings({ ...settings, ...options }),
    warnings.filter(Boolean).map((warning) => paragraph(element("b", {}, warning), "warning small")),
    repeats > 0 &&
      paragraph(`It goes on from the first ${counted(repeats, "message")} of the call before.`, "quiet small"),
    messages.map(chatMessage),
    reply ? modelReply(reply) : message("✗ refused", valueView(refused), "bad"),
  );
}

function callSettings(settings) {
  const written = Object.entries(settings).map(([name, value]) => {
    const text = value === null ? "the provider's own" : JSON.stringify(value);
    return { name, value, text, isBrief: text.length <= BRIEF_SETTING_CHARACTERS };
  });
  const brief = written.filter((setting) => setting.isBrief).map(({ name, text }) => `${name}=${text}`);
  const long = written.filter((setting) => !setting.isBrief);
  return [
    paragraph(brief.join(" · "), "quiet small"),
    long.map(({ name, value }) => folded(name, longText(JSON.stringify(value, null, 2)))),
  ];
}

function modelReply({ text, reasoning, tool_calls: toolCalls = [] }) {
  return [
    reasoning && folded("The model's reasoning", longText(reasoning)),
    (text || toolCalls.length === 0) && message("the model's reply", valueView(text), "accent reply"),
    toolCalls.map(toolCall),
  ];
}

function judgeCall({ messages, reply }) {
  return step(
    "The judge",
    folded("What it was asked", messages.map(chatMessage)),
    message("its reply", valueView(reply), "accent"),
  );
}

function retrievalStep({ hits, query, ...settings }) {
  const hitView = ({ id, score, problem, ...rest }, index) => {
    const title = `${index + 1}. entry ${id}${isPresent(score) ? `, score ${significant(score, 3)}` : ""}`;
    if (problem === undefined) return message(title, paragraph("It is shown where it was first found.", "quiet small"));
    const details = Object.entries(rest).filter(([, value]) => isPresent(value) && value !== "");
    return message(title, [
      valueView(problem),
      folded(
        "Its solution",
        definitions(
          "fields",
          details.map(([name, value]) => [name, valueView(value)]),
        ),
      ),
    ]);
  };
  return step(
    `Retrieval: ${counted(hits.length, "hit")}`,
    callSettings(settings),
    isPresent(query) && folded("The query", valueView(query)),
    hits.map(hitView),
  );
}

function shellStep({ command: typed, output, exit_code: exitCode, timed_out: timedOut }) {
  const ending = timedOut ? "✗ ran out of time" : `${exitCode === 0 ? "✓" : "✗"} exit code ${exitCode}`;
  return message(
    `shell · ${ending}`,
    [element("b", {}, longText(`$ ${typed}`)), output && longText(withoutColours(output))],
    "shell",
  );
}

/** Remove the escape sequences with which a program colours a terminal or moves its cursor. */
function withoutColours(output) {
  return (output ?? "").replace(/\x1b\[[\d;?]*[A-Za-z]/g, "");
}

function toolStep({ name, result, error, seconds, ...given }) {
  const nonEmpty = Object.entries(given).filter(([, value]) => Object.keys(value ?? {}).length > 0);
  return step(
    `Tool: ${name}`,
    paragraph(joined(timeAndCost({ seconds }), " · "), "quiet small"),
    nonEmpty.map(([kind, value]) => message(kind, valueView(value))),
    isPresent(error) ? message("✗ error", valueView(error), "bad") : message("result", valueView(result), "accent"),
  );
}

/** One of Harbor's own agents leaves its steps in the ATIF format. */
function trajectoryStep({ atif }) {
  if (!Array.isArray(atif?.steps)) return message("trajectory", valueView(atif));
  const stepView = ({ source, message: text, tool_calls: toolCalls, observation }) => [
    text && chatMessage({ role: source === "agent" ? "assistant" : source, content: text }),
    (toolCalls ?? []).map((call) =>
      message(`asks for the tool ${call.function_name}`, valueView(call.arguments), "accent"),
    ),
    (observation?.results ?? []).map((result) => message("observed", valueView(result.content), "shell")),
  ];
  return step("The agent's trajectory", atif.steps.map(stepView));
}

/** Show the first `pages` pages of events, with a button for more. */
function eventList(events, pages) {
  let calls = 0;
  const numbered = events.map((event) => (event.event === "llm" ? { ...event, number: ++calls } : event));
  const left = events.length - pages * EVENTS_SHOWN;
  return [
    numbered.slice(0, pages * EVENTS_SHOWN).map(eventView),
    left > 0 &&
      element(
        "button",
        { onclick: () => setOptions({ pages: pages + 1 }) },
        `Show more of the ${whole(left)} further events`,
      ),
  ];
}
