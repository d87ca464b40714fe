// The charts over time: by horizon, of a series, and from run to run.
const inPercent = share => share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });

function horizonCharts({ models, count }) {
  const names = labels(models.map(model => model.name));
  const whose = models.length < count ? `For the leading ${models.length} of ${count} models, on` : "On";
  const nHorizons = Math.max(...models.map(model => model.horizon.length));
  const chart = (figure, title, note, yaxis) => ({
    title: `${title} by horizon`,
    note: `${whose} the hold-out rows of all segments. ${note}`,
    traces: models.map((model, place) =>
      nthLine(place, names[place], model.horizon, model[figure], { hovertemplate: `%{y:${yaxis.tickformat ? ".2%" : ".4g"}}` }),
    ),
    layout: {
      height: 260 + 10 * models.length,
      xaxis: { ...titled("steps ahead"), dtick: Math.ceil(nHorizons / 12), zeroline: false },
      yaxis,
      showlegend: true,
    },
  });
  if (models[0].wape.includes(null)) return [chart("rmse", "RMSE", "WAPE needs actuals that are not all 0.", { rangemode: "tozero" })];
  return [
    chart("wape", "WAPE", "Large series count for more.", { tickformat: ".3~%", rangemode: "tozero" }),
    chart("bias", "Bias", "Above 0, the forecasts are too high.", { tickformat: "+.3~%" }),
  ];
}

function coverageChart({ quantile, coverage }, whose) {
  const share = { tickformat: ".0%", range: [-0.04, 1.04], zeroline: false };
  const hovertemplate = "%{x:.1%}: %{y:.1%}<extra></extra>";
  return {
    title: "Coverage of the quantiles",
    note: `The share of actuals at or below ${whose}. It should lie on the diagonal.`,
    traces: [
      line("due", [0, 1], [0, 1], "quiet", { mode: "lines", hoverinfo: "skip", hovertemplate: "" }),
      line("coverage", quantile, coverage, "accent", { marker: { size: 8 }, hovertemplate }),
    ],
    layout: { xaxis: { ...share, ...titled("quantile") }, yaxis: share },
  };
}

// The places of each window's points. Windows of a single point join up into one line.
function windowsOf({ date, starts_window: starts }) {
  const places = [...date.keys()];
  return starts.length === date.length ? [places] : starts.map((start, number) => places.slice(start, starts[number + 1]));
}

function seriesChart({ series, chosen, rows }) {
  const windows = windowsOf(series);
  const x = windows.flatMap(places => [...places, null]);
  const at = values => x.map(place => (place === null ? null : values[place]));
  const hover = text => ({ hovertext: text.map(date => inert(date ?? "")), hovertemplate: "%{hovertext}: %{y:.6g}" });
  const [choice, baseline] = labels([chosen, series.baseline_id ?? ""]);
  const traces = [];
  let onTheBand = "";
  if (series.low) {
    const due = inPercent(series.high_level - series.low_level);
    const around = (lower, upper) => windows.flatMap(places => [...places.map(lower), ...places.map(upper).reverse(), null]);
    const outline = { x: around(Number, Number), y: around(place => series.low[place], place => series.high[place]) };
    const look = { mode: "lines", fill: "toself", fillcolor: colour("pale"), line: { width: 1, color: colour("pale") } };
    traces.push({ name: `${due} band`, ...outline, ...look, hoverinfo: "skip" });
    onTheBand = ` Over all windows, the choice's ${due} band held ${inPercent(series.band_coverage)} of the actuals.`;
  }
  if (series.baseline) traces.push(line(`${baseline} (baseline)`, x, at(series.baseline), "fourth", hover(at(series.date))));
  if (series.chosen) traces.push(line(choice, x, at(series.chosen), "accent", hover(at(series.date))));
  traces.push(line("actual", [...series.date.keys()], series.actual, "ink", hover(series.date)));
  return {
    title: "Actuals and forecasts",
    isBroad: true,
    note: `The latest ${series.date.length} ${rows}. Each stretch is the forecast from one origin, and windows that would overlap are left out.${onTheBand}`,
    traces,
    layout: width => ({ height: 300, margin: { t: 8, r: 36, b: 30, l: 30 }, xaxis: someLabels(series.date, width), showlegend: true }),
  };
}

function historyChart({ nights, loss, unseenRows }, runs) {
  const { run: x, model_id: models, mean_loss: y } = nights;
  const choices = [...new Set(models)];
  const names = labels(choices);
  const hover = { hovertext: x.map(run => runs[run]), hovertemplate: "%{hovertext}: %{y:.4g}" };
  const traces = [line("loss", x, y, "quiet", { mode: "lines", showlegend: false, hoverinfo: "skip", hovertemplate: "" })];
  choices.forEach((choice, place) => {
    const own = y.map((value, night) => (models[night] === choice ? value : null));
    const trace = nthLine(place, names[place], x, own, { mode: "markers", ...hover });
    traces.push({ ...trace, marker: { ...trace.marker, size: 9, color: trace.line.color } });
  });
  const delivered = [["delivered", nights.chosen_loss, "ink"], ["baseline delivered", nights.baseline_loss, "warning"]];
  const known = delivered.filter(([, values]) => values?.some(value => value !== null));
  const dashed = shade => ({ line: { color: colour(shade), width: 1.5, dash: "dash" }, ...hover });
  traces.push(...known.map(([name, values, shade]) => line(name, x, values, shade, dashed(shade))));
  return {
    title: "Choice and loss by run",
    note: `The mean ${loss} of each run's choice, on ${unseenRows}.${known.length ? " That is what it promised. The dashed lines are on the actuals that came later." : ""}`,
    traces,
    layout: width => ({
      height: 280,
      margin: { t: 8, r: 48, b: 30, l: 30 },
      xaxis: { ...someLabels(runs, width), range: [-0.5, runs.length - 0.5] },
      yaxis: { rangemode: "tozero" },
      showlegend: true,
    }),
  };
}
