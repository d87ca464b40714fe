// What the page does: it opens a segment, filters, sorts, and prepares the print.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const MOST_LISTED = 500;
const MOST_PRINTED_ROWS = 10000;
const MOST_PRINTED_WITH_CHARTS = 10;
const PRINT_WIDTH = 330;
const counted = count => count.toLocaleString("en");
const labelIn = hash => new URLSearchParams(hash.slice(1)).get("segment");
const unescaped = label => label.replaceAll("%2F", "/").replaceAll("%null", "null").replaceAll("%25", "%");

// By the name of their data: how they are drawn, and what is said where they cannot be.
const CHARTS = {
  series: [seriesChart],
  nights: [segment => historyChart(segment, data.runs)],
  gaps: [gapChart, "The gaps need leverage or test rows."],
  coverage: [segment => coverageChart(segment.coverage, `the choice's quantiles, on ${segment.rows}`)],
  lift: [liftChart, "Lift needs a job (modelrank run) or diagnose, and a choice of means or quantiles."],
  doubleLift: [segment => segment.doubleLift.map((bands, place) => doubleLiftChart(segment, bands, place))],
  slices: [segment => segment.slices.map(slice => sliceChart(segment, slice))],
  path: [pathChart, "Fit against size needs candidates of several known sizes."],
  terms: [termChart, "Term importance needs terms and likelihoods."],
  grid: [residualChart],
};
const FOR_A_SERIES = "The series needs a job (modelrank run) or diagnose, and a segment that is one series.";

function drawCharts(segment, container, width) {
  const kinds = Object.entries(CHARTS);
  const charts = kinds.flatMap(([name, [chartsOf]]) => (name in segment ? chartsOf(segment) : []));
  const ofRegressions = kinds.flatMap(([name, [, need]]) => (name in segment || !need ? [] : need));
  const needs = segment.isBacktest ? ("series" in segment ? [] : [FOR_A_SERIES]) : ofRegressions;
  drawAll(charts, container, width);
  if (needs.length) container.append(make("p", "note", `Not drawn: ${needs.join(" ")}`));
}

function drawOverall(width) {
  const { horizons, coverage } = data.overall;
  const charts = horizons ? horizonCharts(horizons) : [];
  if (coverage) charts.push(coverageChart(coverage, "the choices' quantiles, on hold-out rows, as a mean over the segments"));
  drawAll(charts, byId("overall-charts"), width);
}

let openSegment = null;

function drawOpenSegment(width) {
  if (openSegment) drawCharts(openSegment, byId("detail").querySelector(".charts"), width);
}

function redraw(width) {
  drawOverall(width);
  drawOpenSegment(width);
}

// A table that is wider or longer than its box says so, since a phone shows no scroll bar.
function markCutTables() {
  for (const hint of document.querySelectorAll(".more-rows")) hint.remove();
  const boxes = [...document.querySelectorAll(".scroll")];
  const measured = boxes.map(box => [box, box.scrollWidth > box.clientWidth + 1, box.scrollHeight > box.clientHeight + 1]);
  for (const [box, isWide, isLong] of measured) {
    box.classList.toggle("wide", isWide);
    const nRows = box.querySelectorAll("tbody tr:not(.filtered)").length;
    if (isLong) box.after(make("p", "note more-rows", `Scroll the table for all its ${counted(nRows)} rows ↓`));
  }
}

function whyAbsent(label) {
  const [, lastChoice] = data.gone.find(([gone]) => gone === label) ?? [];
  if (lastChoice) return [`This segment is gone since the run before. Its last choice was “${lastChoice}”.`];
  if (data.isWhole) return ["This run has no such segment."];
  const quoted = `'${label.replaceAll("'", "'\\''")}'`;
  return ["This page does not hold this segment's detail. If the run has it, use: ", make("code", "", `${data.command} ${quoted}`)];
}

function openDetail(segment) {
  const history = segment.history.length ? [make("h3", "", "Changes of its choice"), ...sentences(segment.history)] : [];
  const heading = make("h2", "", segment.label ? segment.name : "Ranking");
  byId("detail").replaceChildren(heading, ...ranking(segment), ...appendices(segment), make("div", "charts"), ...history);
  openSegment = segment;
  drawOpenSegment();
}

function showDetail() {
  const label = labelIn(location.hash);
  if (label === null) {
    if (data.segments.length === 1 && openSegment === null) openDetail(data.segments[0]);
    return markCutTables();
  }
  const segment = data.segments.find(each => each.label === label);
  if (!segment) {
    openSegment = null;
    byId("detail").replaceChildren(make("h2", "", unescaped(label)), make("p", "concern serious", ...whyAbsent(label)));
  } else if (segment !== openSegment) {
    openDetail(segment);
  }
  markCutTables();
  byId("detail").scrollIntoView();
}

// A segment goes by its name on the page, by its label with or without escapes, and by its values alone.
function searchText(row) {
  const label = labelIn(row.querySelector("a").hash);
  const values = label.split("/").map(part => part.slice(part.indexOf("=") + 1)).join("/");
  const texts = [...row.cells].filter(cell => !cell.className).map(cell => cell.textContent);
  return [...texts, label, unescaped(label), values, unescaped(values)].join(" ").toLowerCase();
}

function filterSegments() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const concern = byId("show").value;
  const rows = [...byId("segments").querySelector("tbody").rows];
  const hasConcern = row => concern === "" || (row.dataset.concerns ?? "").split(" ").includes(concern);
  const hasWords = row => words.every(word => (row.searchText ??= searchText(row)).includes(word));
  const found = rows.filter(row => hasConcern(row) && hasWords(row));
  // Laying out thousands of lines takes seconds.
  const listed = new Set(found.slice(0, MOST_LISTED));
  for (const row of rows) row.classList.toggle("filtered", !listed.has(row));
  const part = found.length > MOST_LISTED ? `, the first ${MOST_LISTED} listed` : "";
  byId("count").textContent = `${counted(found.length)} of ${counted(rows.length)}${part}. Choose one for its detail and charts.`;
  byId("segments").querySelector(".scroll").scrollTop = 0;
  markCutTables();
}

function numberIn(text) {
  return parseFloat(text.replaceAll(/[,<]/g, "").replace("inf", "Infinity"));
}

function sortBy(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const isNumber = header.classList.contains("number");
  const collator = new Intl.Collator("en", { numeric: true });
  const byText = ([a], [b]) => sign * collator.compare(a, b);
  const byNumber = ([a], [b]) => isNaN(a) - isNaN(b) || sign * (a - b) || 0;
  const body = header.closest("table").tBodies[0];
  const keyed = [...body.rows].map(row => {
    const text = row.cells[header.cellIndex].textContent;
    return [isNumber ? numberIn(text) : text, row];
  });
  keyed.sort(isNumber ? byNumber : byText);
  body.replaceChildren(...keyed.map(([, row]) => row));
  header.closest(".scroll").scrollTop = 0;
  if (byId("segments").contains(header)) filterSegments();
}

function onWhatIsPrinted(nNeeding, nCharted) {
  const which = nCharted < nNeeding ? `the first ${nCharted} of the ${counted(nNeeding)}` : `the ${counted(nNeeding)}`;
  const nLeftOut = data.segments.length - nCharted - (openSegment ? 1 : 0);
  const printed = nCharted ? `Charts follow for ${which} that need attention. ` : "";
  const leftOut = nLeftOut ? `Left out: the charts of ${counted(nLeftOut)} of these segments. Open one before printing to add its own.` : "";
  return make("p", "note", printed + leftOut);
}

function printRankings() {
  const most = Math.floor(MOST_PRINTED_ROWS / data.segments.length);
  const needing = data.segments.filter(segment => segment.needsAttention && segment !== openSegment);
  const charted = needing.slice(0, MOST_PRINTED_WITH_CHARTS);
  const section = byId("rankings");
  section.append(make("h2", "", "Each segment's ranking"), onWhatIsPrinted(needing.length, charted.length));
  for (const segment of data.segments) {
    section.append(make("h3", "segment", segment.name), ...ranking(segment, most), ...appendices(segment, most));
    if (charted.includes(segment)) drawCharts(segment, section.appendChild(make("div", "charts")), PRINT_WIDTH);
  }
}

function preparePrint(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  byId("rankings").replaceChildren();
  if (isPrinting && data.segments.length > 1) printRankings();
  redraw(isPrinting ? PRINT_WIDTH : undefined);
}

function showConcern(key) {
  byId("search").value = "";
  byId("show").value = key;
  filterSegments();
}

let lastWidth = innerWidth;

function onResize() {
  if (lastWidth === innerWidth || matchMedia("print").matches) return;
  lastWidth = innerWidth;
  redraw();
  markCutTables();
}

// A header holds plain text, since Chromium leaves a button blank where it repeats a header in print.
for (const header of document.querySelectorAll(".sortable th")) {
  header.tabIndex = 0;
  header.onclick = () => sortBy(header);
  header.onkeydown = event => event.key === "Enter" && sortBy(header);
}
for (const link of document.querySelectorAll("[data-show]")) link.onclick = () => showConcern(link.dataset.show);
byId("search").oninput = filterSegments;
byId("show").onchange = filterSegments;
addEventListener("hashchange", showDetail);
addEventListener("click", event => {
  if (event.target.hash === location.hash) showDetail();
});
// Pages are counted before the media change, so the record has to be whole by then.
addEventListener("beforeprint", () => preparePrint(true));
addEventListener("afterprint", () => preparePrint(false));
addEventListener("resize", onResize);
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
drawOverall();
filterSegments();
showDetail();
setTimeout(loadPlotly, 1000);
