// A segment's charts. Users' text reaches Plotly through `inert` alone.
const inert = text => text.replace(/[&<>]/g, mark => `&#${mark.charCodeAt(0)};`);
const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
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
  return { tickvals: [...names.keys()], ticktext: labels(names), range, showgrid: false, zeroline: false };
}

function line(name, x, y, shade, more = {}) {
  const style = { color: colour(shade), width: 1.5 };
  return { name, x, y, mode: "lines+markers", line: style, marker: { size: 4 }, hovertemplate: "%{y:.4g}", ...more };
}

// Actual means with two standard errors, and a diamond for each that misses.
function actuals(x, { actual, std_error: errors, is_miss: misses }) {
  const marker = {
    size: misses.map(isMiss => (isMiss ? 11 : 7)),
    symbol: misses.map(isMiss => (isMiss ? "diamond" : "circle")),
    color: misses.map(isMiss => colour(isMiss ? "warning" : "ink")),
    opacity: 1,
    line: { width: 0 },
  };
  const bars = { array: errors.map(error => 2 * error), color: colour("quiet"), thickness: 1, width: 3 };
  return { name: "actual", x, y: actual, mode: "markers", marker, error_y: bars, hovertemplate: "%{y:.4g}" };
}

// A quantile is not meant to match the mean of its rows.
const measure = quantile => (quantile ? "The share of rows at or below the prediction" : "The mean");

function liftChart({ lift, quantile }) {
  return {
    title: quantile ? "Coverage" : "Lift",
    note: `${measure(quantile)} in each band, from the choice's lowest prediction to its highest. Bars are two standard errors.`,
    traces: [line("expected", lift.band, lift.expected, "accent"), actuals(lift.band, lift)],
    layout: { xaxis: { ...titled("band"), dtick: 1 }, showlegend: true },
  };
}

function doubleLiftChart({ doubleLift: bands, chosen }) {
  const [choice, rival] = labels([chosen, bands.rival]);
  return {
    title: "Double lift",
    note: `Bands by the prediction of “${chosen}” over that of “${bands.rival}”. The actuals keep to the better of the two.`,
    traces: [
      line(choice, bands.band, bands.expected, "accent"),
      line(rival, bands.band, bands.rival_expected, "warning"),
      line("actual", bands.band, bands.actual, "ink", { mode: "markers", marker: { size: 7, color: colour("ink") } }),
    ],
    layout: { xaxis: { ...titled("band"), dtick: 1 }, showlegend: true },
  };
}

function sliceChart(slice, quantile) {
  const x = [...slice.level.keys()];
  const hover = { hovertext: slice.level.map(inert), hovertemplate: "%{hovertext}: %{y:.4g}" };
  const weights = { type: "bar", name: "weight", x, y: slice.weight, marker: { color: colour("line") }, ...hover };
  return {
    title: `${quantile ? "Coverage" : "Actual against expected"} by ${slice.name}`,
    note: `${measure(quantile)} in each level, for the choice. Bars are two standard errors, and grey columns are weights.`,
    traces: [
      weights,
      line("expected", x, slice.expected, "accent", { yaxis: "y2", ...hover }),
      { ...actuals(x, slice), yaxis: "y2", ...hover },
    ],
    // The second axis lies on top, so it holds the means.
    layout: {
      xaxis: { tickvals: x, ticktext: labels(slice.level), showgrid: false, zeroline: false },
      yaxis: { visible: false, range: [0, 4 * Math.max(...slice.weight)] },
      yaxis2: { overlaying: "y", side: "left", tickmode: "auto", automargin: true, gridcolor: colour("line"), zeroline: false },
      showlegend: true,
    },
  };
}

function gapChart({ gaps, loss }) {
  const trace = {
    x: gaps.gap,
    y: [...gaps.gap.keys()],
    mode: "markers",
    text: gaps.model_id.map(inert),
    hovertemplate: "%{text}: %{x:+.2%}<extra></extra>",
    marker: { size: 9, color: gaps.contender.map(isContender => colour(isContender === false ? "quiet" : "accent")) },
    error_x: { array: gaps.gap_margin, color: colour("quiet"), thickness: 1, width: 3 },
  };
  return {
    title: "Gaps to the best predictor",
    note: `Extra ${loss} on unseen rows, with a 90% interval for each pair alone. Grey is clearly worse, allowing for all pairs.`,
    traces: [trace],
    layout: { height: 70 + 30 * gaps.gap.length, xaxis: { tickformat: "+.2~%" }, yaxis: namedRows(gaps.model_id) },
  };
}

function pathChart({ path }) {
  const shades = ["quiet", "accent", "warning", "ink"];
  const hover = { text: path.model_id.map(inert), hovertemplate: "%{text}: %{y:.4g}<extra></extra>" };
  const peak = { type: "line", x0: path.peak, x1: path.peak, yref: "paper", y0: 0, y1: 1 };
  return {
    title: "Fit against size",
    note: `The best candidate of each size. The dotted line is at the best size on ${path.criterion}.`,
    traces: Object.entries(path.curves).map(([name, y], place) => line(name, path.size, y, shades[place], hover)),
    layout: {
      xaxis: { ...titled("size"), zeroline: false },
      yaxis: path.areShares ? { autorangeoptions: { clipmin: -1 } } : {},
      shapes: path.peak === null ? [] : [{ ...peak, line: { color: colour("quiet"), width: 1.5, dash: "dot" } }],
      showlegend: true,
    },
  };
}

function termChart({ terms }) {
  const trace = {
    type: "bar",
    orientation: "h",
    x: terms.importance,
    y: [...terms.term.keys()],
    marker: { color: colour("accent") },
    hovertext: terms.term.map(inert),
    hovertemplate: "%{hovertext}: %{x:.3f}<extra></extra>",
  };
  return {
    title: "Term importance",
    note: "The summed Akaike weight of the candidates that hold each term.",
    traces: [trace],
    layout: { height: 70 + 30 * terms.term.length, xaxis: { range: [0, 1] }, yaxis: namedRows(terms.term) },
  };
}

function residualChart({ grid }) {
  const title = "Residuals of the choice";
  const upTo = places => [...Array(Math.max(...places) + 1).keys()];
  const columns = upTo(grid.x);
  const residuals = upTo(grid.y).map(row => grid.y0 + row * grid.dy);
  const counts = residuals.map(() => columns.map(() => 0));
  grid.n.forEach((count, bin) => (counts[grid.y[bin]][grid.x[bin]] += count));
  // One fitted value takes one column, or two where it lies on an edge.
  if (columns.length <= 2) {
    const y = counts.map(row => row[0] + (row[1] ?? 0));
    return {
      title,
      note: "It predicts one value for all rows, so this is the spread of its errors.",
      traces: [{ type: "bar", x: residuals, y, marker: { color: colour("accent") }, hovertemplate: "%{y} rows<extra></extra>" }],
      layout: { xaxis: titled("residual"), yaxis: titled("rows") },
    };
  }
  const trace = {
    type: "heatmap",
    x0: grid.x0,
    dx: grid.dx,
    y: residuals,
    z: counts.map(row => row.map(count => (count ? Math.log(count) : null))),
    text: counts,
    colorscale: [[0, colour("pale")], [1, colour("accent")]],
    showscale: false,
    hoverongaps: false,
    hovertemplate: "%{text} rows<extra></extra>",
  };
  return {
    title,
    note: "Stronger colour is more rows. Look for a bend, or for a funnel that the family does not explain.",
    traces: [trace],
    layout: { xaxis: titled("fitted"), yaxis: titled("residual") },
  };
}

// By the name of their data: how they are drawn, and what is said where they cannot be.
const CHARTS = {
  gaps: [gapChart, "The gaps need leverage or test rows."],
  lift: [liftChart, "Lift needs a job (modelrank run) or diagnose, and a choice of means or quantiles."],
  doubleLift: [doubleLiftChart],
  slices: [segment => segment.slices.map(slice => sliceChart(slice, segment.quantile))],
  path: [pathChart, "Fit against size needs candidates of several known sizes."],
  terms: [termChart, "Term importance needs terms and likelihoods."],
  grid: [residualChart],
};

// The library is large, so it is parsed while the first screen is being read, or when a chart needs it.
function loadPlotly() {
  if (!window.Plotly) document.head.append(make("script", "", document.getElementById("plotly").textContent));
}

function plot(element, { traces, layout }, width) {
  loadPlotly();
  const axis = { automargin: true, gridcolor: colour("line"), zerolinecolor: colour("quiet") };
  const whole = {
    width: width ?? element.clientWidth,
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
  Plotly.newPlot(element, traces, whole, { displayModeBar: false });
}

// Fills an element that is on the page already, so that it has a width.
function drawCharts(segment, container, width) {
  const kinds = Object.entries(CHARTS);
  const charts = kinds.flatMap(([name, [chartsOf]]) => (name in segment ? chartsOf(segment) : []));
  const needs = kinds.flatMap(([name, [, need]]) => (name in segment || !need ? [] : need));
  const text = (tag, words) => make(tag, "", ...breakable(words));
  const figure = chart => make("figure", "", text("h3", chart.title), make("div", "plot"), text("figcaption", chart.note));
  container.replaceChildren(...charts.map(figure));
  if (needs.length) container.append(make("p", "note", `Not drawn: ${needs.join(" ")}`));
  container.querySelectorAll(".plot").forEach((element, place) => plot(element, charts[place], width));
}
