// The list of conditions, and the answers that Python has given about them (see answers.py).

const FILTERS = ["Data set", "Task", "Size", "Labels", "Model", "Mode", "Split"];
const SCORES = {
  test_accuracy: "Test accuracy",
  balanced_accuracy: "Balanced accuracy",
  seen_accuracy: "Accuracy on seen backgrounds",
  swapped_accuracy: "Accuracy on swapped backgrounds",
  val_accuracy: "Validation accuracy",
  train_accuracy: "Training accuracy",
  majority_accuracy: "Always the commonest class",
  neighbour_accuracy: "The nearest frame's label",
};
const scoreName = (score) =>
  SCORES[score] ?? score.replace(/^(.*?)(_balanced)?_accuracy$/, (_, test, balanced) => `${balanced ? "Balanced a" : "A"}ccuracy on “${test}”`);

function unpack({ stores, unsaid }) {
  const condition = (place) => (packed) => ({
    ...packed,
    key: `${place}-${packed.id}`,
    unit: packed.settings.Split.startsWith("cross-validation") ? "fold" : "seed",
    runs: packed.runs.map(([id, seed, epochs, best, seconds], place) => ({ id, seed, epochs, best, seconds, place })),
    failed: packed.failed.map(([id, seed, cause]) => ({ id, seed, cause })),
  });
  return { unsaid, known: {}, stores: stores.map((store, place) => ({ ...store, conditions: store.conditions.map(condition(place)) })) };
}

// Folds are counted from one, as in the report of `vitlib compare`.
const numberOf = (condition, seed) => seed + (condition.unit === "fold");
const runsQuestion = ({ key }) => `runs ${key}`;
const levelQuestion = ({ key }, score) => `level ${key} ${score}`;
const pairQuestion = (a, b, score) => `pair ${[a.key, b.key].sort().join(" ")} ${score}`;

// As after the images' groups were edited. Such runs are no repeats of one experiment, and have no mean.
const repeatsASeed = ({ runs }) => new Set(runs.map((run) => run.seed)).size < runs.length;
const hasMean = (condition, score) => Boolean(condition.scores[score]) && !repeatsASeed(condition);

// In %: the mean and its interval; the mean alone where there is no interval; or nothing.
function levelOf({ data, score }, condition) {
  if (!hasMean(condition, score)) return [];
  return data.known[levelQuestion(condition, score)]?.level ?? [100 * mean(condition.scores[score])];
}

// Curves, records and confusion matrices: one for each of the condition's runs.
const detailsOf = ({ data }, condition) => data.known[runsQuestion(condition)]?.runs ?? [];
