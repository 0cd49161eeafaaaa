// Draws the charts and sorts the tables. Text from transcripts is only ever set as text.
const data = JSON.parse(document.getElementById("data").textContent);
const HEIGHT = 280;

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" }).format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const whole = new Intl.NumberFormat("en").format;
const span = (s) => (s < 60 ? `${s}s` : s < 3600 ? `${compact(s / 60)}m` : `${compact(s / 3600)}h`);
const clock = (s) => new Date(s * 1000).toISOString().slice(0, 16).replace("T", " ");

/** Layers from the bottom up become running sums, the tallest first, so that each covers the last. */
function stacked(layers) {
  let sums = layers[0].values.map(() => 0);
  return layers
    .map(({ name, values }) => ({ name, values: (sums = sums.map((sum, i) => sum + values[i])) }))
    .reverse();
}

/** Bars at 0, 1, 2 and so on. `describe` gives the line of text for the bar under the pointer. */
function bars(id, layers, { x, y, scale, describe, draw = () => {} }) {
  const element = document.getElementById(id);
  const count = layers[0].values.length;
  const axis = { stroke: colour("quiet"), ticks: { show: false }, font: "12px system-ui, sans-serif" };
  const paths = (align) => uPlot.paths.bars({ align, size: [align ? 0.4 : count > 120 ? 1 : 0.8, 70, 1] });
  const readout = (chart) => {
    const index = chart.cursor.idx;
    element.nextElementSibling.textContent = index == null ? "Point at a bar for its figures." : describe(index);
  };
  const options = {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [24, 12, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: {
      x: { time: false, range: () => [-0.5, count - 0.5] },
      y: scale ?? { range: (_chart, _low, high) => [0, high * 1.05 || 1] },
    },
    axes: [
      { ...axis, size: 30, grid: { show: false }, incrs: [1, 2, 5, 7, 10, 20, 50, 100, 200, 500, 1e3, 5e3, 1e4, 1e5], ...x },
      { ...axis, size: 56, grid: { stroke: colour("line"), width: 1 }, ...y },
    ],
    series: [{}, ...layers.map(({ name, align }) => ({ fill: colour(name), width: 0, paths: paths(align), points: { show: false } }))],
    hooks: { setCursor: [readout], ready: [readout], draw: [draw] },
  };
  const columns = [layers[0].values.map((_, i) => i), ...layers.map(({ values }) => values)];
  const chart = new uPlot(options, columns, element);
  const watcher = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
  watcher.observe(element);
  chart.hooks.destroy = [() => watcher.disconnect()];
  return chart;
}

function label(chart, text, x, y) {
  Object.assign(chart.ctx, {
    font: `${12 * devicePixelRatio}px system-ui, sans-serif`,
    fillStyle: colour("ink"),
    textAlign: "center",
    textBaseline: "bottom",
  });
  chart.ctx.fillText(text, x, y - 3 * devicePixelRatio);
}

function drawCosts({ starts, costs, unit }, parts) {
  const layers = parts.map(([name]) => ({ name, values: costs[name] }));
  const total = (i) => parts.reduce((sum, [name]) => sum + costs[name][i], 0);
  const day = (i) => new Date(starts[i]).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
  bars("costs", stacked(layers), {
    x: { space: 64, values: (_, ticks) => ticks.map((i) => (starts[i] ? day(i) : "")) },
    y: { values: (_, ticks) => ticks.map((tick) => `$${compact(tick)}`) },
    describe: (i) => {
      const dearest = parts.filter(([name]) => costs[name][i] > 0).sort(([a], [b]) => costs[b][i] - costs[a][i]);
      const shares = dearest.slice(0, 4).map(([name, text]) => `${text} ${dollars(costs[name][i])}`);
      return [`${unit === "week" ? "Week of " : ""}${starts[i]}: ${dollars(total(i))}`, ...shares].join(" · ");
    },
  });
}

function drawWaits({ edges, steps, rewrites, lifetimes }) {
  const range = (i) =>
    i === edges.length ? `Over ${span(edges[i - 1])}` : i ? `${span(edges[i - 1])} to ${span(edges[i])}` : `Under ${span(edges[0])}`;
  // A lifetime that is no edge of a bin is marked inside the bin that holds it.
  const place = (seconds) => {
    const bin = edges.findIndex((edge) => edge >= seconds);
    return bin < 0 ? edges.length : edges[bin] === seconds ? bin + 0.5 : bin;
  };
  const layers = [
    { name: "history_reads", align: -1, values: steps.map((count) => count || null) },
    { name: "expired", align: 1, values: rewrites.map((count) => count || null) },
  ];
  const powers = (_chart, _axis, _low, high) => Array.from({ length: Math.log10(high) + 1 }, (_, i) => 10 ** i);
  bars("waits", layers, {
    scale: { distr: 3, range: () => [0.5, 2 * Math.max(1, ...steps)] },
    x: { splits: () => edges.map((_, i) => i + 0.5), values: () => edges.map(span) },
    y: { splits: powers, filter: (_, ticks) => ticks, values: (_, ticks) => ticks.map((tick) => compact(tick)) },
    describe: (i) => `${range(i)}: ${whole(steps[i])} steps, of which ${whole(rewrites[i])} rewrote the cache`,
    draw: (chart) => {
      const { ctx, bbox } = chart;
      ctx.save();
      Object.assign(ctx, { strokeStyle: colour("ink"), lineWidth: devicePixelRatio });
      ctx.setLineDash([4 * devicePixelRatio, 4 * devicePixelRatio]);
      for (const seconds of lifetimes) {
        const x = chart.valToPos(place(seconds), "x", true);
        ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
        label(chart, chart.width > 800 ? `${span(seconds)} lifetime` : span(seconds), x, bbox.top);
      }
      ctx.restore();
    },
  });
}

function drawTimeline({ times, read, new: fresh, rewritten, breaks, prompt }) {
  Object.assign(document.getElementById("prompt"), { textContent: prompt ?? "", hidden: !prompt });
  const layers = stacked([
    { name: "history_reads", values: read },
    { name: "expired", values: rewritten },
    { name: "new_content", values: fresh },
  ]);
  return bars("steps", layers, {
    x: { space: 130, values: (_, ticks) => ticks.map((i) => (times[i] ? clock(times[i]).slice(5) : "")) },
    y: { values: (_, ticks) => ticks.map((tick) => compact(tick)) },
    describe: (i) => {
      const counts = `${whole(read[i])} read, ${whole(fresh[i])} new, ${whole(rewritten[i])} rewritten`;
      // One bar of a long session is too thin to point at, so the nearest break is named too.
      const distance = (mark) => Math.abs(mark.step - i);
      const mark = breaks.filter((each) => distance(each) <= times.length / 150).sort((a, b) => distance(a) - distance(b))[0];
      const cost = mark?.dollars == null ? "" : `, ${dollars(mark.dollars)}`;
      const why = mark ? ` ▼ Step ${mark.step + 1}, ${mark.kind}: ${mark.evidence}${cost}` : "";
      return `Step ${i + 1}, ${clock(times[i])} UTC: ${counts}.${why}`;
    },
    draw: (chart) => {
      for (const { step } of breaks) {
        label(chart, "▼", chart.valToPos(step, "x", true), chart.valToPos(layers[0].values[step], "y", true));
      }
    },
  });
}

function offerTimelines(timelines) {
  const select = document.getElementById("thread");
  for (const { thread, times, breaks } of timelines) {
    const project = thread.project.split(/[\\/]/).pop();
    const names = [thread.session.slice(0, 13), project, thread.role, `${times.length} steps`, `${breaks.length} breaks`];
    select.add(new Option(names.filter(Boolean).join(" · ")));
  }
  let chart;
  const show = (index) => {
    select.selectedIndex = index;
    chart?.destroy();
    chart = drawTimeline(timelines[index]);
  };
  select.addEventListener("change", () => show(select.selectedIndex));
  for (const link of document.querySelectorAll("[data-session]")) {
    const index = timelines.findIndex(({ thread }) => thread.session === link.dataset.session);
    link.addEventListener("click", () => index >= 0 && show(index));
  }
  show(0);
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const current = header.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : header.classList.contains("number");
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const order = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    return "value" in a.dataset ? a.dataset.value - b.dataset.value : a.textContent.trim().localeCompare(b.textContent.trim());
  };
  body.append(...[...body.rows].sort((a, b) => (descending ? order(b, a) : order(a, b))));
}

for (const header of document.querySelectorAll("th")) header.addEventListener("click", () => sortBy(header));
const tabs = document.querySelectorAll("[data-tab]");
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    for (const each of tabs) {
      each.setAttribute("aria-pressed", each === tab);
      document.getElementById(each.dataset.tab).hidden = each !== tab;
    }
  });
}

if (data.parts.length) drawCosts(data.periods, data.parts);
drawWaits(data.waits);
if (data.timelines.length) offerTimelines(data.timelines);
