// The selection as CSV, with plain numbers. Accuracies are fractions, as in `vitlib runs --csv`.

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A leading apostrophe keeps a spreadsheet from running text as a formula.
  return `"${value.replace(/^(?= *[=+\-@\t\r\n])/, "'").replaceAll('"', '""')}"`;
}

function download(name, rows) {
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)].map((row) => `${row.map(csvCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function exportButtons({ data, store, shown }) {
  const labels = labelsOf(shown);
  const named = (condition) => ({
    source: store.title,
    ...Object.fromEntries(labels.map((label) => [label, wordsFor(data, condition, label)])),
  });
  const conditions = () =>
    shown.map((condition) => {
      const [test_accuracy, ci_low, ci_high] = condition.interval.map((value) => Number((value / 100).toFixed(6)));
      const seeds = finished(condition).length;
      return { ...named(condition), seeds, failed: condition.runs.length - seeds, test_accuracy, ci_low, ci_high };
    });
  const runs = () =>
    shown.flatMap((condition) =>
      condition.runs.map(({ id, seed, accuracy, epochs, best_epoch, seconds, cause }) => ({
        run_id: id,
        ...named(condition),
        ...{ seed, test_accuracy: accuracy, epochs, best_epoch, train_seconds: seconds, cause },
      })),
    );
  return [
    button("conditions.csv", "Conditions as CSV", () => download("conditions.csv", conditions())),
    button("runs.csv", "Runs as CSV", () => download("runs.csv", runs())),
  ];
}
