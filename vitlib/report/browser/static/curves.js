// Learning curves of the pair, and of any others that are ticked. No user's text enters plotly.

const COLOURS = ["#2b8ccd", "#e06a10", "#009e73", "#cc79a7", "#b89b00", "#56b4e9", "#888888"];
const CURVES = {
  val_accuracy: "Validation accuracy (%)",
  test_accuracy: "Test accuracy (%)",
  val_loss: "Validation loss",
  train_loss: "Training loss",
};
const scaleOf = (curve) => (curve.endsWith("accuracy") ? 100 : 1);
const stoppedEarly = (run) => run.result.epochs < run.recipe.epochs;
const lineLook = (points, color, dash) => ({ mode: points < 16 ? "lines+markers" : "lines", line: { color, dash } });
const zooms = () => matchMedia("(pointer: fine)").matches; // under a finger, a drag scrolls the page

function standardError(values) {
  const centre = mean(values);
  return values.length > 1 ? Math.sqrt(mean(values.map((value) => (value - centre) ** 2)) / (values.length - 1)) : 0;
}

function lines(view) {
  const { a, b, scored, state } = view;
  const others = scored.filter((each) => state.also.includes(each.id) && each !== a && each !== b);
  return [a, b, ...others].filter(Boolean).map((condition, place) => ({
    condition,
    runs: condition.probe ? [] : detailsOf(view, condition),
    name: condition === a ? "A" : condition === b ? "B" : String(others.indexOf(condition) + 1),
    color: COLOURS[place % COLOURS.length],
    dash: ["solid", "dash", "dot"][Math.floor(place / COLOURS.length) % 3],
  }));
}

function traces({ condition, runs: all, name, color, dash }, curve, bySeed) {
  const runs = all.filter((run) => run.curves[curve]?.length);
  const named = (run) => `${name}, ${condition.unit} ${numberOf(condition, run.seed)}`;
  if (!runs.length) return [];
  const values = runs.map((run) => run.curves[curve].map((value) => scaleOf(curve) * value));
  const x = Array.from({ length: Math.max(...values.map((y) => y.length)) }, (_, i) => i + 1);
  const hover = (text) => ({ hovertemplate: `${text}<br>epoch %{x}: %{y:.4~r}<extra></extra>` });
  const look = lineLook(x.length, color, dash);
  // A seed that stopped early stays in the mean at its last value, or the mean would jump.
  const columns = x.map((epoch) => values.map((y) => y[epoch - 1] ?? y.at(-1)));
  const means = columns.map(mean);
  const errors = columns.map(standardError);
  const edge = (sign) => means.map((value, i) => value + sign * errors[i]);
  const band = { mode: "none", fill: "toself", fillcolor: `${color}30`, hoverinfo: "skip" };
  const drawn = bySeed
    ? values.map((y, i) => ({ ...look, ...hover(named(runs[i])), x, y, opacity: 0.7 }))
    : [
        { ...band, x: [...x, ...x.toReversed()], y: [...edge(1), ...edge(-1).reverse()] },
        { ...look, ...hover(name), x, y: means, error_y: { array: errors, visible: x.length === 1, color } },
      ];
  const stops = runs.flatMap((run, i) => {
    const last = values[i].length;
    const y = (bySeed ? values[i] : means)[last - 1];
    const mark = { mode: "markers", marker: { symbol: "x", size: 10, color } };
    return stoppedEarly(run) ? [{ ...mark, ...hover(`${named(run)} stopped`), x: [last], y: [y] }] : [];
  });
  return [...drawn, ...stops];
}

function legend(data, drawn, curve) {
  const labels = differing(drawn.map((line) => line.condition));
  return drawn.map(({ condition, runs, name, color, dash }) => {
    const early = runs.filter(stoppedEarly);
    const epochs = unique(early.map((run) => run.result.epochs)).sort((x, y) => x - y);
    const remark = !runs.some((run) => run.curves[curve])
      ? condition.probe
        ? "A probe is solved exactly, and has no epochs. Open one of its runs to see the penalties that were tried."
        : runs.length
          ? "This curve was not recorded."
          : "Its curves could not be read."
      : early.length
        ? `${early.length} of ${count(runs.length, condition.unit)} stopped early (×), after epoch ${listed(epochs)}.`
        : `Every ${condition.unit} ran to epoch ${runs[0].recipe.epochs}.`;
    const style = `border-top: 3px ${dash.replace("dash", "dashed").replace("dot", "dotted")} ${color}`;
    const words = describe(data, condition, labels.length ? labels : ["Model"]);
    return el("p.vl-key", {}, el("i", { style }), el("span", {}, el("b", {}, name), ` ${words}. `, el("small", {}, remark)));
  });
}

function plotLines(plot, all, xTitle, yTitle, extra) {
  const last = Math.max(...all.map((trace) => Math.max(...trace.x)));
  const axis = { gridcolor: "#8883", linecolor: "#888", zeroline: false, automargin: true, fixedrange: !zooms() };
  const few = last <= 12 ? { dtick: 1, fixedrange: true } : {};
  const layout = {
    xaxis: { ...axis, ...few, title: { text: xTitle } },
    yaxis: { ...axis, title: { text: yTitle } },
    dragmode: zooms() && "zoom",
    font: { family: "system-ui, sans-serif", size: 12 },
    margin: { l: 50, r: 10, t: 10, b: 40 },
    paper_bgcolor: "#0000",
    plot_bgcolor: "#0000",
    showlegend: false,
    ...extra,
  };
  Plotly.newPlot(plot, all, layout, { displayModeBar: false, showTips: false });
}

function drawCurves(view, { controls, plot, key }) {
  const { data, state, update } = view;
  const drawn = lines(view);
  const recorded = drawn.flatMap((line) => line.runs).flatMap((run) => Object.keys(run.curves));
  const curves = Object.entries(CURVES).filter(([name]) => recorded.includes(name));
  const [curve, title] = curves.find(([name]) => name === state.curve) ?? curves[0] ?? [];
  fill(
    key,
    legend(data, drawn, curve),
    curve &&
      small(
        state.style !== "seeds" && "A seed that stopped early stays in the mean at its last value. ",
        zooms() && "Drag to zoom; double-click to undo.",
      ),
  );
  const styles = [["", "Mean and standard error"], ["seeds", "Each seed"]];
  fill(
    controls,
    curve && menu("curve", "Curve", curves, curve, (name) => update({ curve: name })),
    curve && menu("style", "Drawn as", styles, state.style, (style) => update({ style })),
  );
  plot.hidden = !curve;
  const all = drawn.flatMap((line) => traces(line, curve, state.style === "seeds"));

  // New curves get a new layout, and so lose the old zoom; the same curves keep it.
  const content = JSON.stringify([title, all]);
  if (curve && plot.content !== content) plotLines(plot, all, "Epoch", title);
  plot.content = content;
}
