// Listing the series, choosing one and drilling down. Text is only ever set as text.

const MOST_ROWS = 100;
const series = dataOf("series");
const places = [...series.row.keys()];
const placeOf = new Map(series.row.map((row, place) => [row, place]));
const matches = searcher(series.name);
const leafLevel = series.levels.length - 1;
const leaves = places.filter((place) => series.level[place] === leafLevel);
let picked;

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

// A list is one stop for the Tab key, and the arrow keys move within it.
function table(shown) {
  const rows = shown.slice(0, MOST_ROWS).map((place, at) => {
    const name = element("span", Object.assign(button(place), { tabIndex: at ? -1 : 0 }));
    if (reasonsOf(place).length) name.append(" ", element("mark", "check"));
    return [name, series.average[place], series.miss[place]];
  });
  const made = tableOf(["Series", `Forecast per\u00a0${about.step}`, "Typical miss"], rows);
  const buttons = [...made.querySelectorAll("button")];
  made.className = "listing";
  made.addEventListener("focusin", ({ target }) => {
    for (const one of buttons) one.tabIndex = one === target ? 0 : -1;
  });
  made.onkeydown = (event) => {
    const at = buttons.indexOf(event.target);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: buttons.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    buttons[next]?.focus();
  };
  return made;
}

function extent(count) {
  const all = `${count.toLocaleString("en")} series`;
  return count > MOST_ROWS ? `The first ${MOST_ROWS} of ${all}. Search for others.` : `${all}.`;
}

function markPicked() {
  for (const one of byId("results").querySelectorAll("button")) {
    one.setAttribute("aria-current", Number(one.dataset.row) === series.row[picked]);
  }
}

function search() {
  const [by, key] = byId("filter").value.split(":");
  const found = matches(byId("search").value).filter((place) =>
    by === "kind"
      ? series.row[place] in series.flags[key]
      : by !== "level" || series.level[place] === Number(key),
  );
  const keys = element("span", found.length > 1 ? " The arrow keys move through the list." : "");
  keys.className = "keys";
  byId("results").replaceChildren(found.length ? table(found) : "");
  byId("results").scrollTop = 0;
  byId("found").replaceChildren(found.length ? extent(found.length) : "No series matches.", keys);
  markPicked();
  return found;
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

// The verdicts of `verdicts_by_series`, with this series' figures filled in.
function cards(place) {
  const [tested, inside] = [series.tested[place], series.inside[place]];
  const own = {
    miss: series.miss[place],
    rule: series.rule[place],
    tested: `${tested.toLocaleString("en")} actual value${tested === 1 ? "" : "s"}`,
    inside: inside.toLocaleString("en"),
    share: `${Math.round((100 * inside) / tested)}%`,
  };
  const filled = (text) => text.replace(/{(\w+)}/g, (_, name) => own[name]);
  return series.cards[series.verdicts[place]].map(([question, answer, reason, tone]) => {
    const parts = [element("strong", filled(answer)), element("p", filled(reason))];
    const card = element("div", element("h3", question), ...parts);
    card.className = `card ${tone}`;
    return card;
  });
}

function show(place) {
  picked = place;
  const [row, average, reasons] = [series.row[place], series.average[place], reasonsOf(place)];
  const own = piecesOf(row);
  const isLargest = place === 0 && places.length > 1 && !leafLevel;
  byId("name").textContent = series.name[place];
  byId("facts").textContent =
    (isLargest ? "The largest series. " : "") +
    (average === "-" ? "Not forecast." : `Forecast to average ${average} per ${about.step}.`);
  byId("reasons").textContent = reasons.length ? `Check: ${reasons.join("; ")}.` : "";
  if (series.cards) byId("verdicts").replaceChildren(...cards(place));
  byId("fan").hidden = !own;
  byId("uncharted").hidden = row in pieces.series;
  const rest = own ? ", and its numbers are rounded" : ", or for its numbers";
  byId("uncharted").textContent =
    `This page has no room for the history of this series${average === "-" ? "" : rest}. ` +
    "The run's forecast.csv has every forecast, and run.plot(series) draws any series in Python.";
  if (own) drawFan(own);
  byId("numbers").hidden = !own?.forecast;
  byId("values").replaceChildren(own?.forecast ? forecastTable(own) : "");
  byId("effects").replaceChildren(...(own?.forecast ? effects(own) : []));
  if (leafLevel) family(place);
  markPicked();
}

// The address holds a series' name, so that a link still works on a later run's report.
const namesakes = (name) => places.filter((place) => series.name[place] === name);

function addressOf(place) {
  const name = series.name[place];
  const n = namesakes(name).indexOf(place);
  return `#${new URLSearchParams(n ? { series: name, n } : { series: name })}`;
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const place = asked.has("series") ? namesakes(asked.get("series"))[Number(asked.get("n"))] : 0;
  byId("lost").hidden = place !== undefined;
  if ((place ?? 0) !== picked) show(place ?? 0);
}

function visit(target) {
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target === byId("name") ? "nearest" : "start" });
}

function pick(place) {
  show(place);
  byId("lost").hidden = true;
  if (location.hash !== addressOf(place)) location.hash = addressOf(place);
  visit(byId("name"));
}

document.addEventListener("click", (event) => {
  const { dataset: { row, kind } = {}, hash } = event.target;
  if (kind) {
    byId("search").value = "";
    byId("filter").value = `kind:${kind}`;
    search();
    visit(byId("filter"));
  } else if (placeOf.has(Number(row))) {
    pick(placeOf.get(Number(row)));
  } else if (hash) {
    // A link to a section must leave the series in the address.
    event.preventDefault();
    visit(byId(hash.slice(1)));
  }
});
byId("search").oninput = byId("filter").onchange = search;
byId("search").onkeydown = (event) => {
  if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
  event.preventDefault();
  const [first] = search();
  if (event.key === "ArrowDown") byId("results").querySelector("button")?.focus();
  else if (first !== undefined) pick(first);
};
byId("download").onclick = () => download(series.name[picked], piecesOf(series.row[picked]));
addEventListener("hashchange", followAddress);

search();
followAddress();
for (const box of document.querySelectorAll("[data-chart]")) {
  const { data, layout } = figures[box.dataset.chart];
  draw(box, { data, layout: { ...layout, dragmode: false } });
}
