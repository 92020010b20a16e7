// An output that moved: how many elements are how far off, and where they are.

const compact = new Intl.NumberFormat("en-US", { notation: "compact" });
const LEVEL_NAMES = [
  "same",
  ...settings.ends.slice(1).map((end) => `≤${end < 1 ? end : compact.format(end)}`),
  "more",
  "∞",
];

function levelWords(level) {
  if (level === 0) return "unchanged";
  if (level === LEVEL_NAMES.length - 1) return "no rounding explains it";
  if (level === settings.ends.length) return `over ${number(settings.ends.at(-1))}× the budget`;
  return `up to ${number(settings.ends[level])}× the budget`;
}

function errorPictures(picture) {
  return el("div", "pictures", histogram(picture.histogram), errorMap(picture));
}

function histogram(counts) {
  const step = 42, top = 32, height = 92, width = step * counts.length;
  const chart = svg("svg", { class: "histogram", role: "img", "aria-label": "Histogram of errors", width, viewBox: `0 0 ${width} ${top + height + 18}` });
  const most = Math.log1p(Math.max(...counts, 1));
  counts.forEach((count, level) => {
    const bar = Math.max((Math.log1p(count) / most) * height, 1), x = level * step, y = top + height - bar;
    const title = svg("title", {}, `${number(count)}: ${levelWords(level)}`);
    chart.append(
      svg("rect", { class: `level${level}`, x: x + 4, y, width: step - 8, height: bar, rx: 2 }, title),
      svg("text", { x: x + step / 2, y: y - 4 }, count ? compact.format(count) : ""),
      svg("text", { x: x + step / 2, y: top + height + 14 }, LEVEL_NAMES[level]),
    );
  });
  const edge = settings.firstOver * step;
  chart.append(
    svg("line", { x1: edge, x2: edge, y1: 0, y2: top + height }),
    svg("text", { x: edge - 44, y: 10 }, "within budget"),
    svg("text", { x: edge + 40, y: 10 }, "over budget"),
  );
  const caption = el("figcaption", "", el("b", "", "How far"), " · elements by error ÷ budget, log scale");
  return el("figure", "", caption, chart);
}

function errorMap({ shape, split, cells }) {
  const rows = cells.length, columns = cells[0].length;
  const across = Math.min(28, Math.floor(576 / columns));
  const down = Math.max(5, Math.min(across, Math.floor(142 / rows)));
  const width = across * columns, gap = down > 5 ? 1 : 0;
  const map = svg("svg", { class: "map", role: "img", "aria-label": "Map of errors", width, viewBox: `0 0 ${width} ${down * rows}` });
  // One rectangle for each run of equal cells, where the cells are too small to tell apart.
  cells.forEach((row, y) => {
    for (const run of row.matchAll(gap ? /\d/g : /(\d)\1*/g)) {
      const size = { width: run[0].length * across - gap, height: down - gap };
      map.append(svg("rect", { class: `level${run[0][0]}`, x: run.index * across, y: y * down, ...size }));
    }
  });
  const axes = [shape.slice(0, split), shape.slice(split)];
  const layout = split ? `${axes[0].join("×")} down, ${axes[1].join("×")} across` : `shape [${shape}]`;
  const pointed = el("span", "pointed");
  map.addEventListener("pointermove", (event) => {
    const box = map.getBoundingClientRect();
    const at = (offset, length, count) => Math.max(0, Math.min(count - 1, Math.floor((offset / length) * count)));
    const y = at(event.clientY - box.top, box.height, rows), x = at(event.clientX - box.left, box.width, columns);
    const [down, across] = [block(axes[0], y, rows), block(axes[1], x, columns)];
    const ends = new Set([0, 1].map((end) => `[${[...down[end], ...across[end]].join(", ")}]`));
    pointed.textContent = ` · ${[...ends].join(" to ")}: ${levelWords(+cells[y][x])}`;
  });
  map.addEventListener("pointerleave", () => pointed.replaceChildren());
  return el("figure", "", el("figcaption", "", el("b", "", "Where"), ` · ${layout}`, pointed), map);
}

/** The first and last index along these axes in one of `count` cells. */
function block(axes, cell, count) {
  const size = axes.reduce((a, b) => a * b, 1), step = Math.ceil(size / count);
  return [cell * step, Math.min(size, (cell + 1) * step) - 1].map((flat) =>
    axes.map((length, i) => Math.floor(flat / axes.slice(i + 1).reduce((a, b) => a * b, 1)) % length),
  );
}
