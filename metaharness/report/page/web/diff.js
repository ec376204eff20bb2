// Shows a candidate's files, or how they differ from another's.

const CONTEXT_LINES = 3;
const MAX_LINE_PAIRS = 2e7; // Aligning takes memory for each pair of an old and a new line.

/** `before` and `after` map each path to its text, or to null if the file does not exist. */
function changedFiles(before, after) {
  const paths = [...new Set([...before.keys(), ...after.keys()])].sort();
  const changed = paths.filter((path) => (before.get(path) ?? null) !== (after.get(path) ?? null));
  if (changed.length === 0) return paragraph("The code is the same.");
  return changed.map((path) => {
    const lines = alignLines(linesOf(before.get(path)), linesOf(after.get(path)));
    const count = (kind) => lines.filter((line) => line.kind === kind).length;
    const summary = [
      element("code", {}, path),
      !isPresent(before.get(path)) && " (new)",
      !isPresent(after.get(path)) && " (deleted)",
      element("span", { class: "good" }, ` +${count("added")}`),
      element("span", { class: "bad" }, ` −${count("removed")}`),
    ];
    return fileBox(`change ${path}`, summary, true, withDistantLinesFolded(lines));
  });
}

function wholeFiles(files, { open }) {
  return [...files]
    .filter(([, text]) => text !== null)
    .map(([path, text]) => {
      const lines = linesOf(text).map((line, index) => lineView({ kind: "plain", text: line, number: index + 1 }));
      return fileBox(`whole ${path}`, ["All of ", element("code", {}, path)], open, lines);
    });
}

function fileBox(key, summary, open, content) {
  return element("details", { class: "file", open, "data-key": key }, element("summary", {}, summary), content);
}

/** Each line keeps its line end, so that a change in that alone shows too. */
function linesOf(text) {
  return text?.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

function lineView({ kind, text, number }) {
  const sign = { added: "+ ", removed: "- ", kept: "  ", plain: "" }[kind];
  return element("div", { class: `line ${kind}`, "data-number": number }, element("span", {}, sign + text));
}

function withDistantLinesFolded(lines) {
  const isNearAChange = (index) => {
    return lines
      .slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1)
      .some((line) => line.kind !== "kept");
  };
  const stretches = [];
  for (const [index, line] of lines.entries()) {
    const isShown = isNearAChange(index);
    if (stretches.at(-1)?.isShown !== isShown) stretches.push({ isShown, views: [] });
    stretches.at(-1).views.push(lineView(line));
  }
  return stretches.map(({ isShown, views }) => {
    return isShown || views.length <= CONTEXT_LINES ? views : folded(counted(views.length, "unchanged line"), views);
  });
}

/** Return every line of two texts as kept, removed or added. Those of the new text have their `number` in it. */
function alignLines(oldLines, newLines) {
  const shorter = Math.min(oldLines.length, newLines.length);
  let sameAtStart = 0;
  while (sameAtStart < shorter && oldLines[sameAtStart] === newLines[sameAtStart]) sameAtStart++;
  let sameAtEnd = 0;
  while (sameAtStart + sameAtEnd < shorter && oldLines.at(-1 - sameAtEnd) === newLines.at(-1 - sameAtEnd)) sameAtEnd++;

  const middleOf = (lines) => lines.slice(sameAtStart, lines.length - sameAtEnd);
  const lines = [
    ...marked("kept", newLines.slice(0, sameAtStart)),
    ...alignByCommonSubsequence(middleOf(oldLines), middleOf(newLines)),
    ...marked("kept", newLines.slice(newLines.length - sameAtEnd)),
  ];
  lines.filter((line) => line.kind !== "removed").forEach((line, index) => (line.number = index + 1));
  return lines;
}

function marked(kind, texts) {
  return texts.map((text) => ({ kind, text }));
}

function alignByCommonSubsequence(oldLines, newLines) {
  if (oldLines.length * newLines.length > MAX_LINE_PAIRS)
    return [...marked("removed", oldLines), ...marked("added", newLines)];
  // common[i][j] is the length of the longest one for the old lines from i on and the new lines from j on.
  const common = Array.from({ length: oldLines.length + 1 }, () => new Uint16Array(newLines.length + 1));
  for (let i = oldLines.length - 1; i >= 0; i--) {
    for (let j = newLines.length - 1; j >= 0; j--) {
      common[i][j] =
        oldLines[i] === newLines[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  let i = 0;
  let j = 0;
  while (i < oldLines.length && j < newLines.length) {
    if (oldLines[i] === newLines[j]) {
      lines.push({ kind: "kept", text: newLines[j] });
      i++;
      j++;
    } else if (common[i + 1][j] >= common[i][j + 1]) {
      lines.push({ kind: "removed", text: oldLines[i] });
      i++;
    } else {
      lines.push({ kind: "added", text: newLines[j] });
      j++;
    }
  }
  return [...lines, ...marked("removed", oldLines.slice(i)), ...marked("added", newLines.slice(j))];
}
