// Search, picking a series and drilling down. Text from the run is only ever set as text.
"use strict";
(() => {
  const MOST_ROWS = 100;
  const NARROW = 480;
  const byId = (id) => document.getElementById(id);
  const [series, pieces, figures] = ["series", "pieces", "figures"].map((id) =>
    JSON.parse(byId(id).textContent),
  );
  const step = byId("explorer").dataset.step;
  const places = series.row.map((_, place) => place);
  const placeOf = new Map(series.row.map((row, place) => [row, place]));
  const lowered = series.name.map((name) => name.toLowerCase());
  const leafLevel = series.levels.length - 1;
  const leaves = places.filter((place) => series.level[place] === leafLevel);
  const config = { responsive: true, displayModeBar: false, showSendToCloud: false };
  let picked = 0;

  function element(tag, ...children) {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  }

  function button(place) {
    const made = element("button", series.name[place]);
    made.dataset.row = series.row[place];
    return made;
  }

  function reasonsOf(place) {
    return Object.values(series.flags)
      .map((flagged) => series.reasons[flagged[series.row[place]]])
      .filter(Boolean);
  }

  function table(shown) {
    const heads = ["Series", `Forecast per\u00a0${step}`, "Typical miss"];
    const rows = shown.slice(0, MOST_ROWS).map((place) => {
      const name = element("td", button(place));
      if (reasonsOf(place).length) name.append(" ", element("mark", "check"));
      if (!pieces.series[series.row[place]]) name.append(" ", element("small", "no chart"));
      const figures = [series.average[place], series.miss[place]];
      return element("tr", name, ...figures.map((text) => element("td", text)));
    });
    return element("table", element("tr", ...heads.map((text) => element("th", text))), ...rows);
  }

  function extent(count) {
    const all = `${count.toLocaleString("en")} series`;
    return count > MOST_ROWS ? `The first ${MOST_ROWS} of ${all}. Search for others.` : all;
  }

  function markPicked() {
    for (const one of byId("results").querySelectorAll("button")) {
      one.setAttribute("aria-current", Number(one.dataset.row) === series.row[picked]);
    }
  }

  function search() {
    const query = byId("search").value.toLowerCase().trim();
    const words = query.split(/\s+/);
    const [by, key] = byId("filter").value.split(":");
    const passes = (place) =>
      by === "kind"
        ? series.row[place] in series.flags[key]
        : by !== "level" || series.level[place] === Number(key);
    const found = places.filter(
      (place) => passes(place) && words.every((word) => lowered[place].includes(word)),
    );
    if (query) {
      // "store 1" should come before "store 12", however large that is.
      const closeness = (place) =>
        (lowered[place] === query) + `${lowered[place]},`.includes(`${query},`);
      found.sort((one, other) => closeness(other) - closeness(one));
    }
    byId("results").replaceChildren(found.length ? table(found) : "");
    byId("found").textContent = found.length ? extent(found.length) : "No series matches.";
    markPicked();
    return found;
  }

  // As `Fan.filled` does in Python.
  function fan(own) {
    const { data, layout } = structuredClone(figures.forecast);
    const named = new Set();
    const traces = data.filter((trace) => own[trace.meta.piece]);
    for (const trace of traces) {
      const piece = own[trace.meta.piece];
      trace.y = piece[trace.meta.column];
      trace.x = trace.y.map((_, at) => pieces.times[piece.x[at] ?? piece.x + at]);
      trace.showlegend &&= !named.has(trace.name);
      if (trace.showlegend) named.add(trace.name);
    }
    if (byId("fan").clientWidth < NARROW) {
      // On a phone, a drag should scroll the page, and the forecast needs room.
      layout.dragmode = false;
      const times = (piece) => traces.find((trace) => trace.meta.piece === piece)?.x ?? [];
      const [past, ahead] = [times("history"), times("forecast")];
      const start = past.at(-Math.max(3 * ahead.length, 24));
      for (const trace of start === undefined ? [] : traces) {
        trace.y = trace.y.filter((_, at) => trace.x[at] >= start);
        trace.x = trace.x.filter((time) => time >= start);
      }
    }
    Plotly.react("fan", traces, layout, config);
  }

  // Levels may cross, so one series is part of another if all of its leaves are.
  function relatives(place) {
    const keyOf = (one, level) =>
      series.levels[level].columns.map((column) => series.keys[column][one]).join();
    const own = series.level[place];
    const ownKey = keyOf(place, own);
    const isInside = leaves.map((leaf) => keyOf(leaf, own) === ownKey);
    const wholes = [];
    const splits = [];
    series.levels.forEach(({ name }, level) => {
      if (level === own) return;
      const [inside, outside] = [new Set(), new Set()];
      leaves.forEach((leaf, at) => (isInside[at] ? inside : outside).add(keyOf(leaf, level)));
      const members = places.filter(
        (one) => series.level[one] === level && inside.has(keyOf(one, level)),
      );
      if (inside.size === 1 && level < own) wholes.push(...members);
      else if (members.length && ![...inside].some((key) => outside.has(key))) {
        splits.push({ name, members });
      }
    });
    return { wholes, splits };
  }

  function family(place) {
    const { wholes, splits } = relatives(place);
    const parts = [];
    if (wholes.length) {
      const links = wholes.flatMap((one) => [" · ", button(one)]).slice(1);
      parts.push(element("p", "Part of: ", ...links));
    }
    if (splits.length) {
      const choice = element("select", ...splits.map(({ name }) => element("option", name)));
      const list = element("div");
      list.className = "scroll";
      choice.onchange = () => {
        const { members } = splits[choice.selectedIndex];
        list.replaceChildren(table(members));
        if (members.length > MOST_ROWS) list.append(element("small", extent(members.length)));
      };
      choice.onchange();
      parts.push(element("label", "Break down by ", choice), list);
    }
    byId("family").replaceChildren(...parts);
  }

  function pick(place) {
    picked = place;
    const [average, miss] = [series.average[place], series.miss[place]];
    const own = pieces.series[series.row[place]];
    const isLargest = place === 0 && places.length > 1 && !leafLevel;
    byId("name").textContent = series.name[place];
    byId("facts").textContent =
      (isLargest ? "The largest series. " : "") +
      (average === "-" ? "Not forecast." : `Forecast to average ${average} per ${step}.`) +
      (miss === "-" ? "" : ` Typically off by ${miss} in the tests.`);
    const reasons = reasonsOf(place);
    byId("reasons").textContent = reasons.length ? `Check: ${reasons.join("; ")}.` : "";
    byId("fan").hidden = !own;
    byId("uncharted").hidden = Boolean(own);
    if (own) fan(own);
    if (leafLevel) family(place);
    markPicked();
  }

  document.addEventListener("click", ({ target }) => {
    const { row, kind } = target.dataset ?? {};
    if (kind) {
      byId("search").value = "";
      byId("filter").value = `kind:${kind}`;
      search();
      byId("finder").scrollIntoView({ block: "nearest" });
    } else if (placeOf.has(Number(row))) {
      pick(placeOf.get(Number(row)));
      byId("name").scrollIntoView({ block: "nearest" });
    }
  });
  byId("search").oninput = byId("filter").onchange = search;
  byId("search").onkeydown = ({ key }) => {
    const [first] = key === "Enter" ? search() : [];
    if (first !== undefined) pick(first);
  };

  search();
  pick(0);
  for (const box of document.querySelectorAll("[data-chart]")) {
    const { data, layout } = figures[box.dataset.chart];
    Plotly.newPlot(box, data, { ...layout, dragmode: false }, config);
  }
})();
