// A change of HLO: its sentences, its figures, and a unified diff laid out side by side.

const TOKEN = /  \/\/ .*|"(?:[^"\\]|\\.)*"|%[\w.\-/#]+|\w+\[[^\]]*\]|[\w.\-]+|\s+|./g;

function hloChange(change) {
  const sentences = change.changes.map(([text]) => text);
  if (change.omitted) sentences.push(`and ${change.omitted} more`);
  return [
    el("ul", "", ...sentences.map((text) => el("li", "", ...prose(text)))),
    ...(change.figures.length ? [el("dl", "figures", ...change.figures.map(figure))] : []),
    el("p", "aside", change.cause),
    sideBySide(change.diff),
  ];
}

function figure([name, before, after]) {
  const value = el("dd", "", `${number(before)} → ${number(after)}`);
  if (before && after !== null) {
    const percent = `${after > before ? "+" : "−"}${Math.abs((after / before - 1) * 100).toFixed(1)}%`;
    value.append(el("small", after > before ? "warn" : "good", percent));
  }
  return el("div", "", el("dt", "", name), value);
}

function sideBySide(diff) {
  const wide = (tag, className, text, span) => Object.assign(el(tag, className, text), { colSpan: span });
  const table = el(
    "table", "diff",
    el("colgroup", "", ...["number", "", "number", ""].map((name) => el("col", name))),
    el("tr", "", ...settings.sides.map((side) => wide("th", "", side, 2))),
  );
  const next = [1, 1];
  let removed = [], added = [];
  const cells = (side, line, other, className) => {
    if (line === undefined) return [el("td", "number absent"), el("td", "absent")];
    const code = el("td", `code ${className}`, ...highlighted(line, other));
    return [el("td", `number ${className}`, String(next[side]++)), code];
  };
  const flush = () => {
    for (const [a, b] of paired(removed, added)) {
      table.append(el("tr", "", ...cells(0, a, b, "removed"), ...cells(1, b, a, "added")));
    }
    removed = [];
    added = [];
  };
  for (const line of diff.split("\n")) {
    const rest = line.slice(1);
    if (line[0] === "-") removed.push(rest);
    else if (line[0] === "+") added.push(rest);
    else {
      flush();
      if (line[0] === " ") {
        table.append(el("tr", "", ...cells(0, rest, undefined, ""), ...cells(1, rest, undefined, "")));
      } else {
        const hunk = /^@@ -(\d+),\d+ \+(\d+),\d+ @@ ?(.*?)(?: \{)?$/.exec(line);
        if (hunk) next.splice(0, 2, +hunk[1], +hunk[2]);
        table.append(el("tr", "", wide("td", "hunk", hunk ? `⋯ ${hunk[3]}` : line, 4)));
      }
    }
  }
  flush();
  return table;
}

/** The pairs of positions, in order, with the largest total score. */
function aligned(a, b, score) {
  const best = Array.from({ length: a.length + 1 }, () => new Float64Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      best[i][j] = Math.max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + score(a[i], b[j]));
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    if (best[i][j] === best[i + 1][j]) i++;
    else if (best[i][j] === best[i][j + 1]) j++;
    else pairs.push([i++, j++]);
  }
  return pairs;
}

/** Puts each removed line beside the added one that is most like it. */
function paired(removed, added) {
  const words = (line) => new Set(line.match(/[\w.\-/]{2,}/g));
  const likeness = (a, b) => [...a].filter((word) => b.has(word)).length / (Math.max(a.size, b.size) || 1);
  const pairs = aligned(removed.map(words), added.map(words), (a, b) => likeness(a, b) + 0.01);
  const rows = [];
  let i = 0, j = 0;
  for (const [a, b] of [...pairs, [removed.length, added.length]]) {
    while (i < a) rows.push([removed[i++], undefined]);
    while (j < b) rows.push([undefined, added[j++]]);
    if (a < removed.length) rows.push([removed[i++], added[j++]]);
  }
  return rows;
}

/** With its syntax coloured, and the words marked that `other` lacks. */
function highlighted(line, other) {
  const tokens = line.match(TOKEN) ?? [];
  const pairs = other === undefined ? null : aligned(tokens, other.match(TOKEN) ?? [], (a, b) => +(a === b));
  const kept = pairs && new Set(pairs.map(([i]) => i));
  return tokens.map((token, i) => {
    if (token.startsWith("  //")) return el("span", "comment", token);
    const syntax = /^\w+\[/.test(token) ? "shape" : /^[a-z]/.test(token) && tokens[i + 1] === "(" ? "opcode" : "";
    const className = `${syntax} ${kept && !kept.has(i) ? "word" : ""}`.trim();
    return className ? el("span", className, token) : token;
  });
}
