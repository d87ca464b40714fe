// A segment's charts of its candidates and rows.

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
const measure = quantile => (quantile ? `The share of rows at or below the predicted ${quantile} quantile` : "The mean");

function liftChart({ lift, quantile, rows }) {
  return {
    title: quantile ? "Coverage" : "Lift",
    note: `${measure(quantile)} in each band of the ${rows}, from the choice's lowest prediction to its highest. Bars are two standard errors.`,
    traces: [line("expected", lift.band, lift.expected, "accent"), actuals(lift.band, lift)],
    layout: { xaxis: { ...titled("band"), dtick: 1 }, showlegend: true },
  };
}

// The choice and the other leaders, each of which keeps its place, and so its colour, from chart to chart.
const leadersOf = segment => [segment.chosen, ...(segment.doubleLift ?? []).map(bands => bands.rival)];

function doubleLiftChart(segment, bands, place) {
  const names = labels(leadersOf(segment));
  return {
    title: `Double lift against ${bands.rival}`,
    note: `The ${segment.rows}, in bands by the prediction of “${segment.chosen}” over that of “${bands.rival}”. The actuals keep to the better of the two.`,
    traces: [
      nthLine(0, names[0], bands.band, bands.expected),
      nthLine(place + 1, names[place + 1], bands.band, bands.rival_expected),
      line("actual", bands.band, bands.actual, "ink", { mode: "markers", marker: { size: 7, color: colour("ink") } }),
    ],
    layout: { xaxis: { ...titled("band"), dtick: 1 }, showlegend: true },
  };
}

function sliceChart(segment, slice) {
  const x = [...slice.level.keys()];
  const hover = { hovertext: slice.level.map(inert), hovertemplate: "%{hovertext}: %{y:.4g}" };
  const weights = { type: "bar", name: "weight", x, y: slice.weight, marker: { color: colour("line") }, showlegend: false, ...hover };
  const leaders = leadersOf(segment);
  const names = segment.quantile ? ["expected"] : labels(leaders);
  const expected = leaders.map((name, place) => (place ? slice.others?.expected[slice.others.model_id.indexOf(name)] : slice.expected));
  const lines = expected.flatMap((y, place) => (y ? nthLine(place, names[place], x, y, { yaxis: "y2", ...hover }) : []));
  return {
    title: `${segment.quantile ? "Coverage" : "Actual against expected"} by ${slice.name}`,
    note: `${measure(segment.quantile)} in each level, on ${segment.rows}. Bars are two standard errors for the choice, and grey columns are weights.`,
    traces: [weights, ...lines, { ...actuals(x, slice), yaxis: "y2", ...hover }],
    // The second axis lies on top, so it holds the means.
    layout: width => ({
      ...namedColumns(slice.level, width),
      yaxis: { visible: false, range: [0, 4 * Math.max(...slice.weight)] },
      yaxis2: { overlaying: "y", side: "left", tickmode: "auto", automargin: true, gridcolor: colour("line"), zeroline: false },
      showlegend: true,
    }),
  };
}

function gapChart({ gaps, loss, unseenRows }) {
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
    note: `Extra ${loss} on ${unseenRows}, with a 90% interval for each pair alone. Grey is clearly worse, allowing for all pairs.`,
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
    note: `The best candidate of each size, on training rows unless a curve says hold-out. The dotted line is at the best size on ${path.criterion}.`,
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
    note: "The summed Akaike weight of the candidates that hold each term, on training rows.",
    traces: [trace],
    layout: { height: 70 + 30 * terms.term.length, xaxis: { range: [0, 1] }, yaxis: namedRows(terms.term) },
  };
}

function residualChart({ grid, rows }) {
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
      note: `It predicts one value for all rows, so this is the spread of its errors on ${rows}.`,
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
    note: `Stronger colour is more ${rows}. Look for a bend, or for a funnel that the family does not explain.`,
    traces: [trace],
    layout: { xaxis: titled("fitted"), yaxis: titled("residual") },
  };
}
