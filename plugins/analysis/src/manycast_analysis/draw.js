// Draws each chart that `page.chart` wrote.
for (const place of document.querySelectorAll("[data-figure]")) {
  const { data, layout } = JSON.parse(place.dataset.figure);
  Plotly.newPlot(place, data, layout, { responsive: true, displayModeBar: false, showSendToCloud: false });
}
