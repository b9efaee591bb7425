// One series' forecast: as a chart, as a table and as a file. Text is only ever set as text.

const byId = (id) => document.getElementById(id);
const dataOf = (id) => JSON.parse(byId(id).textContent);
const [about, pieces, forecasts, figures] = ["about", "pieces", "forecasts", "figures"].map(dataOf);
const forecastAt = new Map(forecasts.row.map((row, at) => [row, at]));
const NARROW = 480;
// What a spreadsheet would run as a formula. A plain signed number is harmless.
const FORMULA = /^\s*(?![+-]?\d*\.?\d+$)[=+\-@]/;
let codes;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function tableOf(heads, rows) {
  const line = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  const made = element("table", line("th", heads));
  for (const cells of rows) made.append(line("td", cells));
  return made;
}

// A function that writes numbers with the decimals that give `size` three digits.
function formatter(size) {
  const wanted = size ? 2 - Math.floor(Math.log10(size)) : 0;
  const decimals = Math.min(Math.max(wanted, 0), 20);
  const options = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return new Intl.NumberFormat("en", { ...options, signDisplay: "negative" }).format;
}

// A series' pieces, each with its times as `x`; or nothing if the page had no room for them.
function piecesOf(row) {
  const charted = pieces.series[row];
  if (!charted) return forecastAt.has(row) ? unpacked(forecastAt.get(row)) : undefined;
  const timed = ([name, { x, ...columns }]) => {
    const times = Object.values(columns)[0].map((_, at) => pieces.times[x[at] ?? x + at]);
    return [name, { x: times, ...columns }];
  };
  return Object.fromEntries(Object.entries(charted).map(timed));
}

// Undoes `_forecasts` in catalogue.py.
function unpacked(at) {
  codes ??= atob(forecasts.codes);
  const [x, own] = [forecasts.spans[forecasts.span[at]], {}];
  about.columns.forEach(({ piece, column }, number) => {
    const start = (at * about.columns.length + number) * x.length;
    (own[piece] ??= { x })[column] = x.map((_, step) => {
      const byte = 2 * (start + step);
      const code = codes.charCodeAt(byte) + 256 * codes.charCodeAt(byte + 1);
      return Number(`${forecasts.low[at] + code}e${-forecasts.decimals[at]}`);
    });
  });
  return own;
}

// As `readout` does in style.py: one unseen trace, whose label has every line's value at one time.
function readout(traces) {
  const found = new Map();
  const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;
  const whole = formatter(0);
  for (const { meta, x, y } of traces.filter((trace) => trace.meta.label).reverse()) {
    y.forEach((value, at) => {
      if (value === null) return;
      if (!found.has(x[at])) found.set(x[at], { value, lines: [] });
      const shown = Math.abs(value) < 1000 ? short(value) : whole(value);
      found.get(x[at]).lines.push(`${meta.label}: ${shown}`);
    });
  }
  const x = [...found.keys()].sort((one, other) => (one < other ? -1 : 1));
  return {
    type: "scatter",
    name: "",
    mode: "none",
    showlegend: false,
    hovertemplate: "%{text}<extra></extra>",
    x,
    y: x.map((time) => found.get(time).value),
    text: x.map((time) => found.get(time).lines.join("<br>")),
  };
}

// As `Fan.filled` does in Python.
function drawFan(own) {
  const { data, layout } = structuredClone(figures.forecast);
  const named = new Set();
  const traces = data.filter((trace) => own[trace.meta.piece]);
  // On a phone, the forecast needs room.
  const kept = Math.max(3 * (own.forecast?.x.length ?? 0), 24);
  const start = byId("fan").clientWidth < NARROW ? own.history?.x.at(-kept) : undefined;
  for (const trace of traces) {
    const { x, [trace.meta.column]: y } = own[trace.meta.piece];
    const isShown = (_, at) => start === undefined || x[at] >= start;
    [trace.x, trace.y] = [x.filter(isShown), y.filter(isShown)];
    trace.showlegend &&= !named.has(trace.name);
    if (trace.showlegend) named.add(trace.name);
  }
  draw("fan", { data: [...traces, readout(traces)], layout });
}

// A row for each step: its time, and then a value for each of `about.columns`.
function stepsOf(own) {
  const columns = about.columns.map(({ piece, column }) => own[piece][column]);
  return own.forecast.x.map((time, at) => [String(time), ...columns.map((values) => values[at])]);
}

function forecastTable(own) {
  const steps = stepsOf(own);
  const sorted = Float64Array.from(steps.flatMap(([, ...values]) => values)).sort();
  const [size, spread] = [Math.max(-sorted[0], sorted.at(-1)), sorted.at(-1) - sorted[0]];
  // Three or four digits, or five where the values differ only in their later ones.
  const format = formatter(Math.min(size / 3, Math.max(10 * spread, size / 100)));
  const made = tableOf(
    [about.time, ...about.columns.map(({ head }) => head)],
    steps.map(([time, ...values]) => [time, ...values.map(format)]),
  );
  made.className = "dated";
  return made;
}

// What each scenario does to this series, in words.
function effects(own) {
  const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const [base, count] = [sum(own.forecast.mean), own.forecast.x.length];
  const span = `over the ${count > 1 ? `${count} ${about.step}s` : about.step}`;
  return about.columns
    .filter(({ piece }) => piece !== "forecast")
    .map(({ piece, head }, number) => {
      const change = sum(own[piece].mean) - base;
      const size = Math.abs(change);
      const share = base > 0 ? ` (${((100 * size) / base).toFixed(1)}%)` : "";
      const move = `${change > 0 ? "rises" : "falls"} by about ${short(size)}${share}`;
      const effect = size <= 5e-4 * Math.abs(base) ? "stays about the same" : move;
      const text = ` ${about.changes[number]} This series ${effect} ${span}.`;
      return element("li", element("b", `${head}.`), text);
    });
}

function download(name, own) {
  const text = (cell) => `"${(FORMULA.test(cell) ? `'${cell}` : cell).replaceAll('"', '""')}"`;
  const fields = [about.time, ...about.columns.map(({ field }) => field)];
  const lines = [
    [fields.includes("series") ? "_series" : "series", ...fields].map(text),
    ...stepsOf(own).map((cells) => [text(name), ...cells]),
  ];
  // Without the mark at the start, Excel would not read the file as UTF-8.
  const content = `\ufeff${lines.map((cells) => `${cells.join()}\r\n`).join("")}`;
  const link = element("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "text/csv" }));
  link.download = `${["forecast", ...wordsOf(name)].join("-").slice(0, 60)}.csv`;
  link.click();
  setTimeout(URL.revokeObjectURL, 60_000, link.href);
}
