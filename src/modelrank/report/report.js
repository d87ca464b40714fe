"use strict";
// Users' text reaches the page through textContent alone, and Plotly through `inert`.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = id => document.getElementById(id);
const TITLES = {
  r2: "R²", adj_r2: "adjusted R²", pred_r2: "predicted R²", holdout_r2: "hold-out R²", d2: "D²",
  loo_d2: "leave-one-out D²", holdout_d2: "hold-out D²", actual_to_expected: "actual / expected",
};
const MOST_GAPS = 12, MOST_PRINTED_ROWS = 10000, PRINT_WIDTH = 330;

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), className && { className });
  element.append(...children);
  return element;
}

// Every second part is a name.
const sentence = (parts, className) =>
  make("p", className, ...parts.map((part, place) => (place % 2 ? make("span", "name", `“${part}”`) : part)));

function figure(value) {
  if (typeof value !== "number") return value === null ? "-" : value.replace("inf", "∞");
  const size = Math.abs(value);
  if (size < 1e-12) return "0.0000";
  return size < 1e-4 || size >= 1e9 ? value.toExponential(1) : value.toFixed(size < 10 ? 4 : 2);
}

function ranking(segment, most = Infinity) {
  const rows = segment.candidates;
  const standing = row => data.standings[rows.model[row] === segment.best && rows.standing[row] ? 0 : rows.standing[row]];
  const columns = [
    ["model", "", row => rows.model[row]],
    ["rank", "number", row => String(rows.rank[row] ?? "-")],
    ["size", "number", row => String(rows.size[row] ?? "-")],
    [segment.criterion, "number", row => figure(rows.score[row])],
    ["behind rank 1", "number", row => figure(rows.delta[row])],
    ...Object.keys(TITLES).filter(key => key in rows).map(key => [TITLES[key], "number", row => figure(rows[key][row])]),
    ...(rows.standing.some(Boolean) ? [["on unseen rows", "", row => standing(row) ?? "-"]] : []),
    ...(rows.flags.some(Boolean) ? [["flags", "", row => rows.flags[row]]] : []),
  ];
  const shown = [...rows.model.keys()].filter(row => row < most || rows.model[row] === segment.chosen);
  const line = row => make("tr", rows.model[row] === segment.chosen && "chosen", ...columns.map(([, kind, cell]) => make("td", kind, cell(row))));
  const head = make("thead", "", make("tr", "", ...columns.map(([title, kind]) => make("th", kind, title))));
  const rest = segment.count - shown.length;
  return [
    make("div", "scroll", make("table", "", head, make("tbody", "", ...shown.map(line)))),
    ...(rest ? [make("p", "note", `Left out: ${rest.toLocaleString("en")} lower candidates. The view selection_history has all.`)] : []),
  ];
}

const verdict = segment => [...segment.says.map(parts => sentence(parts)), ...segment.doubts.map(parts => sentence(parts, "concern serious"))];

const inert = text => text.replace(/[&<>]/g, mark => `&#${mark.charCodeAt(0)};`);

// A long name keeps its start, and the place where it parts from the name most like it.
function labels(names) {
  const letters = names.map(name => [...name]);
  return letters.map(own => {
    const parting = Math.max(0, ...letters.filter(other => other !== own).map(other => [...own, null].findIndex((letter, place) => letter !== other[place])));
    const from = parting > 34 ? parting - 12 : 14, kept = [...own.slice(0, 14), ...(from > 14 ? "…" : ""), ...own.slice(from, from + 30)];
    return (own.length <= 46 ? own.join("") : kept.join("") + (from + 30 < own.length ? "…" : "")).match(/.{1,24}/gu).map(inert).join("<br>");
  });
}

const named = names => ({ tickvals: [...names.keys()], ticktext: labels(names), range: [names.length - 0.5, -0.5], showgrid: false, zeroline: false });

const CHARTS = {
  "Gaps to the best predictor": ({ candidates: rows, chosen }, colour) => {
    const order = [...rows.model.keys()].filter(row => typeof rows.gap[row] === "number").sort((a, b) => rows.gap[a] - rows.gap[b]);
    const shown = order.filter((row, place) => place < MOST_GAPS || rows.model[row] === chosen), of = key => shown.map(row => rows[key][row]);
    return shown.length < 2 ? "Needs leverage or test rows." : {
      note: "Extra loss on unseen rows, with a 90% interval for each pair alone. Grey is clearly worse, allowing for all pairs.",
      height: 70 + 30 * shown.length,
      traces: [{
        x: of("gap"), y: [...shown.keys()], mode: "markers", text: of("model").map(inert), hovertemplate: "%{text}: %{x:+.2%}<extra></extra>",
        marker: { size: 9, color: of("standing").map(standing => colour(standing === 3 ? "quiet" : "accent")) },
        error_x: { array: of("margin"), color: colour("quiet"), thickness: 1, width: 3 },
      }],
      xaxis: { tickformat: "+.1~%" }, yaxis: named(of("model")),
    };
  },
  "Fit against size": ({ path, criterion }, colour) => !(path?.size.length > 1) ? "Needs candidates of several known sizes." : {
    note: "The best candidate of each size. The ring marks the peak.",
    traces: Object.keys(path).filter(key => key in TITLES || key === "score").map((key, place) => ({
      x: path.size, y: path[key], name: TITLES[key] ?? criterion, mode: "lines+markers", text: path.model.map(inert),
      hovertemplate: "%{text}: %{y:.4f}<extra></extra>", line: { color: colour(["quiet", "accent", "warning"][place]) },
      marker: { size: path.is_peak.map(isPeak => (isPeak ? 13 : 5)), symbol: path.is_peak.map(isPeak => (isPeak ? "circle-open" : "circle")) },
    })),
    xaxis: { title: { text: "size" }, zeroline: false }, yaxis: "score" in path ? {} : { autorangeoptions: { clipmin: -1 } }, showlegend: true,
  },
  "Term importance": ({ terms }, colour) => !terms ? "Needs terms and likelihoods." : {
    note: "The summed Akaike weight of the candidates that hold each term.",
    height: 70 + 30 * terms.term.length,
    traces: [{
      type: "bar", orientation: "h", x: terms.importance, y: [...terms.term.keys()], marker: { color: colour("accent") },
      hovertext: terms.term.map(inert), hovertemplate: "%{hovertext}: %{x:.3f}<extra></extra>",
    }],
    xaxis: { range: [0, 1] }, yaxis: named(terms.term),
  },
  "Residuals of the choice": ({ grid }, colour) => {
    if (!grid) return "Needs a job (modelrank run), and a choice with rows that the criterion judges.";
    const rows = [...Array(Math.max(...grid.y) + 1).keys()], columns = [...Array(Math.max(...grid.x) + 1).keys()];
    const counts = rows.map(() => columns.map(() => 0)), residuals = rows.map(row => grid.y0 + row * grid.dy);
    grid.n.forEach((count, bin) => (counts[grid.y[bin]][grid.x[bin]] += count));
    // One fitted value takes one column, or two where it lies on an edge.
    return columns.length <= 2 ? {
      note: "It predicts one value for all rows, so this is the spread of its errors.",
      traces: [{ type: "bar", x: residuals, y: counts.map(row => row[0] + (row[1] ?? 0)), marker: { color: colour("accent") }, hovertemplate: "%{y} rows<extra></extra>" }],
      xaxis: { title: { text: "residual" } }, yaxis: { title: { text: "rows" } },
    } : {
      note: "Stronger colour is more rows. Look for a bend, or for a funnel that the family does not explain.",
      traces: [{
        type: "heatmap", x0: grid.x0, dx: grid.dx, y: residuals, z: counts.map(row => row.map(count => (count ? Math.log(count) : null))), text: counts,
        colorscale: [[0, colour("pale")], [1, colour("accent")]], showscale: false, hoverongaps: false, hovertemplate: "%{text} rows<extra></extra>",
      }],
      xaxis: { title: { text: "fitted" } }, yaxis: { title: { text: "residual" } },
    };
  },
  "Actual against expected": ({ bands }, colour) => !bands ? "Needs a job (modelrank run), and a choice that predicts means." : {
    note: "The choice's rows in tenths of its prediction, with two standard errors. A calibrated model keeps to the line.",
    traces: [
      { x: bands.expected, y: bands.expected, mode: "lines", line: { color: colour("quiet"), width: 1 }, hoverinfo: "skip" },
      {
        x: bands.expected, y: bands.actual, mode: "markers", marker: { color: colour("accent"), size: 8 },
        error_y: { array: bands.std_error.map(error => 2 * error), color: colour("accent"), thickness: 1, width: 3 },
        hovertemplate: "expected %{x:.4g}, actual %{y:.4g}<extra></extra>",
      },
    ],
    xaxis: { title: { text: "expected" } }, yaxis: { title: { text: "actual" } },
  },
};

// The library is large, so it is parsed while the first screen is being read, or when a chart needs it.
const loadPlotly = () => window.Plotly || document.head.append(make("script", "", byId("plotly").textContent));

let openSegment = null;

function draw(width) {
  const style = getComputedStyle(document.documentElement), colour = name => style.getPropertyValue(`--${name}`).trim();
  const charts = Object.entries(CHARTS).map(([title, chart]) => [title, chart(openSegment, colour), make("div", "plot")]);
  byId("detail").querySelector(".charts").replaceChildren(
    ...charts.map(([title, chart, plot]) => make("figure", "", make("h3", "", title), plot, make("figcaption", "", chart.note ?? chart))),
  );
  for (const [, { traces, note, xaxis, yaxis, ...layout }, plot] of charts.filter(([, chart]) => chart.traces)) {
    loadPlotly();
    const axis = { automargin: true, gridcolor: colour("line"), zerolinecolor: colour("quiet") };
    Plotly.newPlot(plot, traces, {
      width: width ?? plot.clientWidth, height: 260, margin: { t: 8, r: 12, b: 30, l: 30 }, showlegend: false, legend: { orientation: "h", y: 1, yanchor: "bottom" },
      font: { color: colour("ink"), size: 11 }, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)", dragmode: false,
      xaxis: { ...axis, ...xaxis }, yaxis: { ...axis, ...yaxis }, ...layout,
    }, { displayModeBar: false });
  }
}

function showDetail() {
  const label = new URLSearchParams(location.hash.slice(1)).get("segment");
  const segment = data.segments.find(each => each.label === label) ?? (data.segments.length === 1 ? data.segments[0] : null);
  if (!segment) return;
  if (segment !== openSegment) {
    openSegment = segment;
    const history = segment.history.length ? [make("h3", "", "Changes of its choice"), ...segment.history.map(parts => sentence(parts))] : [];
    byId("detail").replaceChildren(make("h2", "", segment.label ? segment.name : "Ranking"), ...verdict(segment), ...ranking(segment), make("div", "charts"), ...history);
    draw();
  }
  if (label !== null) byId("detail").scrollIntoView();
}

function filterSegments() {
  const words = byId("search").value.toLowerCase().split(/\s+/), concern = byId("show").value;
  const rows = [...byId("segments").querySelector("tbody").rows];
  for (const row of rows) {
    const text = [...row.cells].filter(cell => !cell.className).map(cell => cell.textContent).join(" ").toLowerCase();
    row.classList.toggle("filtered", !words.every(word => text.includes(word)) || (concern !== "" && !row.dataset.concerns.split(" ").includes(concern)));
  }
  byId("count").textContent = `${rows.filter(row => !row.classList.contains("filtered")).length} of ${rows.length}. Choose one for its detail and charts.`;
}

function sortBy(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1, body = header.closest("table").tBodies[0], collator = new Intl.Collator("en", { numeric: true });
  for (const other of header.parentNode.cells) other.ariaSort = other === header ? (sign > 0 ? "ascending" : "descending") : null;
  const key = cell => (header.className ? parseFloat(cell.dataset.value.replace("inf", "Infinity")) : cell.textContent);
  const keyed = [...body.rows].map(row => [key(row.cells[header.cellIndex]), row]);
  keyed.sort(([a], [b]) => (header.className ? isNaN(a) - isNaN(b) || sign * (a - b) || 0 : sign * collator.compare(a, b)));
  body.replaceChildren(...keyed.map(([, row]) => row));
}

function preparePrint(isPrinting) {
  const most = Math.max(3, Math.floor(MOST_PRINTED_ROWS / data.segments.length));
  const each = segment => [make("h3", "", segment.name), ...verdict(segment), ...ranking(segment, most)];
  byId("rankings").replaceChildren();
  if (isPrinting && data.segments.length > 1) {
    byId("rankings").append(make("h2", "", "Each segment's ranking"));
    for (const segment of data.segments) byId("rankings").append(...each(segment));
  }
  if (openSegment) draw(isPrinting ? PRINT_WIDTH : undefined);
}

for (const header of document.querySelectorAll(".sortable th")) {
  header.replaceChildren(make("button", "", header.textContent));
  header.onclick = () => sortBy(header);
}
for (const link of document.querySelectorAll("[data-show]")) {
  link.onclick = () => {
    byId("show").value = link.dataset.show;
    byId("show").selectedIndex = Math.max(0, byId("show").selectedIndex);
    filterSegments();
  };
}
byId("search").oninput = byId("show").onchange = filterSegments;
addEventListener("hashchange", showDetail);
addEventListener("click", event => event.target.hash === location.hash && showDetail());
// Pages are counted before the media change, so the record has to be whole by then.
addEventListener("beforeprint", () => preparePrint(true));
addEventListener("afterprint", () => preparePrint(false));
matchMedia("(prefers-color-scheme: dark)").onchange = () => openSegment && draw();
let lastWidth = innerWidth;
addEventListener("resize", () => lastWidth !== innerWidth && (lastWidth = innerWidth) && openSegment && !matchMedia("print").matches && draw());
filterSegments();
showDetail();
setTimeout(loadPlotly, 1000);
