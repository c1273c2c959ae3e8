// One condition's runs, and one run in full: its facts, its own curves and its confusion matrix.

function factsOf(detail, condition, test) {
  const { scores, recipe, result, about, provenance } = detail;
  const steps = {
    head_lr: `the head learns at ${recipe.head_lr}`,
    weight_decay: `weight decay ${recipe.weight_decay}`,
    cosine: "the rate falls along a cosine",
    augment: "images are augmented",
    clip: `gradients are clipped at ${recipe.clip}`,
    zero_head: "the head starts at zero",
    standardise: "features are standardised",
    halve_after: `the rate halves after ${recipe.halve_after} epochs without gain`,
    stop_after: `training stops after ${recipe.stop_after} epochs without gain`,
  };
  const rate = `${recipe.optimizer} at a rate of ${Number((recipe.lr * recipe.lr_scale).toPrecision(6))}`;
  const whole = (n) => n?.toLocaleString("en");
  const tested = test ? `${whole(detail.tested?.[test]) ?? "others"} in the test “${test}”` : `${whole(result.n_test)} to test`;
  return Object.entries({
    Settings: Object.values(condition.settings).filter(Boolean).join(", "),
    ...Object.fromEntries(Object.entries(scores).map(([score, value]) => [scoreName(score), `${decimal(100 * value)}%`])),
    Images: `${whole(result.n_train)} to train, ${whole(result.n_val)} to validate, ${tested}`,
    Training: condition.probe
      ? "a logistic regression on fixed features, solved once for each penalty"
      : [rate, ...Object.keys(steps).flatMap((key) => (recipe[key] ? steps[key] : []))].join("; "),
    Parameters: whole(result.parameters),
    "Trained parameters": whole(result.trained_parameters),
    Pretraining: about.pretraining,
    Experiment: `${about.experiment}, profile ${about.profile}`,
    Hardware: provenance.hardware,
    Finished: provenance.finished,
    Commit: provenance.commit,
    Versions: Object.entries(provenance.versions ?? {}).map((pair) => pair.join(" ")).join(", "),
  }).filter(([, text]) => text);
}

// Accuracies on one chart and losses on another. A probe's steps are penalties, and its losses are not alike.
function ownCurves({ curves, result }, { probe }) {
  const chart = ([ending, title]) => {
    const names = Object.keys(CURVES).filter((name) => name.endsWith(ending) && curves[name]?.length);
    const lines = names.map((name, place) => {
      const y = curves[name].map((value) => scaleOf(name) * value);
      return { ...lineLook(y.length, COLOURS[2 + place]), name: probe ? "Cross-validated within the training images" : CURVES[name].replace(" (%)", ""), x: y.map((_, i) => i + 1), y };
    });
    const kept = { type: "line", yref: "paper", x0: result.best_epoch, x1: result.best_epoch, y0: 0, y1: 1, line: { color: "#888", dash: "dot" } };
    const plot = el("div.vl-own-plot");
    const extra = { shapes: [kept], showlegend: true, legend: { orientation: "h", y: 1, yanchor: "bottom" } };
    queueMicrotask(() => plotLines(plot, lines, probe ? "Penalty, from strongest to weakest" : "Epoch", title, extra)); // once it has a size
    return plot;
  };
  const chosen = probe ? "the penalty that was chosen, by the Brier score of its probabilities" : "the epoch that was tested";
  const kinds = [["accuracy", "Accuracy (%)"], ["loss", "Loss"]].slice(0, probe ? 1 : 2);
  return [el("div.vl-own", {}, kinds.map(chart)), small(`This run alone. The dotted line marks ${chosen}.`)];
}

function runDetail(run, condition, view) {
  const detail = detailsOf(view, condition)[run.place];
  if (!detail) return banner("This run's details could not be read.");
  const test = view.score.replace(/(^test|(^|_)balanced)?_accuracy$/, ""); // empty for the run's own
  const matrix = test ? small(`For its confusion matrix, choose the score “${SCORES.test_accuracy}”.`) : escapedInPython(detail.confusion);
  return [
    el("p.vl-source", {}, `Run ${run.id}`),
    ownCurves(detail, condition),
    el("dl", {}, factsOf(detail, condition, test).map(([label, text]) => [el("dt", {}, label), el("dd", {}, text)])),
    detail.confusion ? matrix : banner(LACKING),
  ];
}

function runsOf(condition, view) {
  const { state, score, update } = view;
  const row = (run) => {
    const open = state.run === run.id;
    return [
      button(`run ${run.id}`, String(numberOf(condition, run.seed)), () => update({ run: open ? "" : run.id }), { ariaExpanded: open }),
      condition.scores[score] ? decimal(100 * condition.scores[score][run.place]) : "–",
      run.epochs,
      run.best,
      decimal(run.seconds),
    ];
  };
  const failure = ({ seed, cause }) => [numberOf(condition, seed), el("td.vl-prose", { colSpan: 4 }, `Failed: ${cause}`)];
  const open = condition.runs.find((run) => run.id === state.run);
  const steps = condition.probe ? ["Penalties tried", "The one chosen"] : ["Epochs", "Best epoch"];
  const heads = [condition.unit === "fold" ? "Fold" : "Seed", `${scoreName(score)}, %`, ...steps, "Seconds"];
  const rows = [...condition.runs.map(row), ...condition.failed.map(failure)];
  return el("div.vl-runs", {}, grid(heads, rows), open && runDetail(open, condition, view));
}
