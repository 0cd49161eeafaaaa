// Draws the charts and sorts the tables. Text from transcripts is only ever set as text.
const data = JSON.parse(document.getElementById("data").textContent);
const HEIGHT = 280;

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
// More places for less money, so that what costs something never reads as free.
const dollars = (amount) => {
  if (amount == null) return "unpriced";
  const places = amount >= 0.1 || !amount ? 2 : amount >= 0.0001 ? 4 : 6;
  return amount.toLocaleString("en", { style: "currency", currency: "USD", minimumFractionDigits: places });
};
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const whole = new Intl.NumberFormat("en").format;
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const span = (s) => (s < 60 ? `${s}s` : s < 3600 ? `${compact(s / 60)}m` : `${compact(s / 3600)}h`);
// Times come already shifted to the zone that the page names.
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
  const axis = { stroke: () => colour("quiet"), ticks: { show: false }, font: "12px system-ui, sans-serif" };
  const paths = (align) => uPlot.paths.bars({ align, size: [align ? 0.4 : count > 120 ? 1 : 0.8, 70, 1] });
  const readout = (chart) => {
    const index = chart.cursor.idx;
    element.nextElementSibling.textContent = index == null ? "Point at a bar, or use the arrow keys, for its figures." : describe(index);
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
      { ...axis, size: 56, grid: { stroke: () => colour("line"), width: 1 }, ...y },
    ],
    series: [{}, ...layers.map(({ name, align }) => ({ fill: () => colour(name), width: 0, paths: paths(align), points: { show: false } }))],
    hooks: { setCursor: [readout], ready: [readout], draw: [draw] },
  };
  const columns = [layers[0].values.map((_, i) => i), ...layers.map(({ values }) => values)];
  const chart = new uPlot(options, columns, element);
  const watcher = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
  watcher.observe(element);
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  scheme.onchange = () => chart.redraw();
  element.onkeydown = (event) => {
    const index = chart.cursor.idx ?? -1;
    const next = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: count - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    pointAt(chart, Math.min(Math.max(next, 0), count - 1));
  };
  chart.hooks.destroy = [() => watcher.disconnect(), () => (scheme.onchange = null)];
  return chart;
}

function pointAt(chart, index) {
  chart.setCursor({ left: chart.valToPos(index, "x"), top: 1 });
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
    x: { splits: () => edges.map((_, i) => i + 0.5), values: (chart) => edges.map((edge, i) => (chart.width < 600 && i % 2 ? "" : span(edge))) },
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
        if (chart.width > 600 || lifetimes.length < 3) label(chart, chart.width > 800 ? `${span(seconds)} lifetime` : span(seconds), x, bbox.top);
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
      const why = mark ? ` ▼ Step ${mark.step + 1}, ${mark.kind}: ${mark.evidence}, ${dollars(mark.dollars)}` : "";
      return `Step ${i + 1}, ${clock(times[i])}: ${counts}.${why}`;
    },
    draw: (chart) => {
      for (const { step } of breaks) {
        label(chart, "▼", chart.valToPos(step, "x", true), chart.valToPos(layers[0].values[step], "y", true));
      }
    },
  });
}

function listBreaks({ times, breaks }, chart) {
  const rows = breaks.map((mark) => {
    const row = document.getElementById("break").content.firstElementChild.cloneNode(true);
    const [step, when, kind, evidence, tokens, cost] = row.cells;
    const button = Object.assign(step.firstChild, { textContent: `Step ${mark.step + 1}` });
    button.onfocus = button.onclick = () => pointAt(chart, mark.step);
    [when.textContent, kind.textContent, evidence.textContent] = [clock(times[mark.step]), mark.kind, mark.evidence];
    [tokens.textContent, cost.textContent] = [compact(mark.tokens), dollars(mark.dollars)];
    [step.dataset.value, tokens.dataset.value, cost.dataset.value] = [mark.step, mark.tokens, mark.dollars ?? -1];
    return row;
  });
  const region = document.getElementById("breaks");
  region.querySelector("tbody").replaceChildren(...rows);
  region.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  region.hidden = !rows.length;
}

function offerTimelines(timelines) {
  const select = document.getElementById("thread");
  for (const { session, project, role, times, breaks } of timelines) {
    const names = [session, project, role, plural(times.length, "step"), plural(breaks.length, "break")];
    select.add(new Option(names.filter(Boolean).join(" · ")));
  }
  let chart;
  const show = (index) => {
    select.selectedIndex = index;
    chart?.destroy();
    chart = drawTimeline(timelines[index]);
    listBreaks(timelines[index], chart);
  };
  select.addEventListener("change", () => show(select.selectedIndex));
  for (const link of document.querySelectorAll("[data-session]")) {
    const index = timelines.findIndex(({ session }) => session === link.dataset.session);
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
for (const tab of document.querySelectorAll("[data-tab]")) {
  tab.addEventListener("click", () => {
    for (const each of tab.parentElement.children) {
      each.setAttribute("aria-pressed", each === tab);
      document.getElementById(each.dataset.tab).hidden = each !== tab;
    }
  });
}

if (data.parts.length) drawCosts(data.periods, data.parts);
if (data.waits.steps.some(Boolean)) drawWaits(data.waits);
if (data.timelines.length) offerTimelines(data.timelines);
