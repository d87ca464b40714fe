// What all charts share. Users' text reaches Plotly through `inert` alone.
const inert = text => text.replace(/[&<>]/g, mark => `&#${mark.charCodeAt(0)};`);
const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const MARGINS = 55;
const titled = text => ({ title: { text, standoff: 6 } });

// Where a name first differs from the name most like it: 2 for "abc" among "abd" and "x".
function parting(own, all) {
  const places = all.filter(other => other !== own).map(other => [...own, null].findIndex((letter, at) => letter !== other[at]));
  return Math.max(0, ...places);
}

// A long name keeps its start, and the place where it parts from the name most like it.
function shortened(own, all) {
  if (own.length <= 46) return own.join("");
  const start = own.slice(0, 14).join("");
  const place = parting(own, all);
  const from = place > 34 ? place - 12 : 14;
  const rest = own.slice(from, from + 30).join("");
  return start + (from > 14 ? "…" : "") + rest + (from + 30 < own.length ? "…" : "");
}

// Lines of up to 24 letters, which end at a separator where there is one.
const inLines = text => (text.match(/.{1,24}$|.{8,23}[\s_/+=,:.-]|.{1,24}/gu) ?? []).map(inert).join("<br>");

function labels(names) {
  const all = names.map(name => [...name]);
  return all.map(own => inLines(shortened(own, all)));
}

function namedRows(names) {
  const range = [names.length - 0.5, -0.5];
  return { tickvals: [...names.keys()], ticktext: labels(names), ticklabeloverflow: "allow", range, showgrid: false, zeroline: false };
}

// Every level has a label, straight below its point: level if there is room, and else upright.
function namedColumns(names, width) {
  const all = names.map(name => [...name]);
  const texts = all.map(own => shortened(own, all));
  const room = (width - MARGINS) / names.length;
  const size = Math.min(11, Math.floor(room));
  const longest = 0.62 * size * Math.max(...texts.map(text => text.length));
  const isLevel = longest + 4 < room;
  const ticks = { tickvals: [...names.keys()], ticktext: texts.map(inert), tickangle: isLevel ? 0 : -90, tickfont: { size } };
  const xaxis = { ...ticks, range: [-0.5, names.length - 0.5], ticklabeloverflow: "allow", showgrid: false, zeroline: false };
  return { xaxis, height: 270 + (isLevel ? 0 : longest), margin: { t: 8, r: 12, b: isLevel ? 30 : longest + 10, l: 30 } };
}

// A few of many labels, with the last among them.
function someLabels(names, width) {
  const room = 7 * Math.max(...names.map(name => name.length)) + 16;
  const step = Math.ceil(names.length / Math.max(1, Math.floor((width - MARGINS) / room)));
  const tickvals = [...names.keys()].filter(place => (names.length - 1 - place) % step === 0);
  return { tickvals, ticktext: tickvals.map(place => inert(names[place])), tickangle: 0, ticklabeloverflow: "allow", zeroline: false };
}

// Each colour comes with a shape, which tells the lines apart in print.
const SHADES = ["accent", "second", "third", "fourth", "fifth", "quiet"];
const SHAPES = ["circle", "square", "triangle-up", "cross", "x", "star"];

function nthLine(place, name, x, y, more = {}) {
  const shade = SHADES[place % SHADES.length];
  const style = { color: colour(shade), width: 1.5, dash: place < SHADES.length ? "solid" : "dot" };
  return line(name, x, y, shade, { line: style, marker: { size: 5, symbol: SHAPES[place % SHAPES.length] }, ...more });
}

function line(name, x, y, shade, more = {}) {
  const style = { color: colour(shade), width: 1.5 };
  return { name, x, y, mode: "lines+markers", line: style, marker: { size: 4 }, hovertemplate: "%{y:.4g}", ...more };
}

// The library is large, so it is parsed while the first screen is being read, or when a chart needs it.
function loadPlotly() {
  if (!window.Plotly) document.head.append(make("script", "", document.getElementById("plotly").textContent));
}

// A layout may be a function of the width.
function plot(element, chart, width) {
  loadPlotly();
  const layout = typeof chart.layout === "function" ? chart.layout(width) : chart.layout;
  const axis = { automargin: true, gridcolor: colour("line"), zerolinecolor: colour("quiet") };
  const whole = {
    width,
    height: 260,
    margin: { t: 8, r: 12, b: 30, l: 30 },
    showlegend: false,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    font: { color: colour("ink"), size: 11 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    dragmode: false,
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
  Plotly.newPlot(element, chart.traces, whole, { displayModeBar: false });
}

// Fills an element that is on the page already, so that it has a width. In print, that of one column is given.
function drawAll(charts, container, columnWidth) {
  const text = (tag, words) => make(tag, "", ...breakable(words));
  const figure = chart =>
    make("figure", chart.isBroad ? "broad" : "", text("h3", chart.title), make("div", "plot"), text("figcaption", chart.note));
  container.replaceChildren(...charts.map(figure));
  container.querySelectorAll(".plot").forEach((element, place) => {
    const chart = charts[place];
    plot(element, chart, columnWidth ? columnWidth * (chart.isBroad ? 2 : 1) : element.clientWidth);
  });
}
