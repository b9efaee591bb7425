// Draws the charts of every page, starting with each that `page.chart` wrote.
"use strict";

function draw(place, { data, layout }) {
  // A finger's drag must scroll the page, so only a mouse in a wide window may zoom.
  const mayZoom = !matchMedia("(any-pointer: coarse), (max-width: 860px)").matches;
  // A legend that is cut short would take the wheel for itself.
  const legend = { ...layout.legend, maxheight: 10000 };
  const config = { responsive: true, displayModeBar: false, showSendToCloud: false };
  Plotly.react(place, data, { ...layout, legend, ...(mayZoom ? {} : { dragmode: false }) }, config);
}

for (const place of document.querySelectorAll("[data-figure]")) {
  draw(place, JSON.parse(place.dataset.figure));
}
