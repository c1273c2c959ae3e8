// Which conditions are alike, and what two of them have to say when paired seed by seed.

const finished = (condition) => condition.runs.filter((run) => "accuracy" in run);
const seedsOf = (condition) => unique(finished(condition).map((run) => run.seed));
const sharedSeeds = (a, b) => seedsOf(a).filter((seed) => seedsOf(b).includes(seed));
const labelsOf = (conditions) => unique(conditions.flatMap(({ settings }) => Object.keys(settings)));
const wordsFor = (data, { settings }, label) =>
  settings[label] ?? data.unsaid[label] ?? `the usual ${label.toLowerCase()}`;

// The labels of the settings that are not the same in all of them.
const differing = (conditions) =>
  labelsOf(conditions).filter((label) =>
    conditions.some(({ settings }) => settings[label] !== conditions[0].settings[label]),
  );

const describe = (data, condition, labels) =>
  labels.map((label) => wordsFor(data, condition, label)).join(", ");

// The others, nearest first: by how many settings differ, and then those with another model.
function partners(a, conditions) {
  const distance = (b) =>
    differing([a, b]).length - (a.settings.Model !== b.settings.Model) / 2 + 100 * !sharedSeeds(a, b).length;
  return conditions
    .filter((b) => b !== a)
    .map((b) => [distance(b), b])
    .sort(([x], [y]) => x - y)
    .map(([, b]) => b);
}

// The first two that differ in the model alone; failing that, in any one setting.
function openingPair(conditions) {
  for (const free of ["Model", ...differing(conditions)]) {
    const rest = ({ settings }) => Object.entries(settings).filter(([label]) => label !== free);
    for (const [a, ...others] of Map.groupBy(conditions, (c) => JSON.stringify(rest(c).sort())).values()) {
      const b = others.find((other) => sharedSeeds(a, other).length);
      if (b) return [a, b];
    }
  }
  return conditions.length ? [conditions[0], partners(conditions[0], conditions)[0]] : [];
}

function compare(a, b) {
  const seeds = sharedSeeds(a, b).sort((x, y) => x - y);
  if (!seeds.length) return null;
  const at = (side, seed) => finished(side).filter((run) => run.seed === seed);
  const scores = seeds.map((seed) => [a, b].map((side) => mean(at(side, seed).map((run) => run.accuracy))));
  const runs = seeds.map((seed) => [...at(a, seed), ...at(b, seed)]);
  const ratios = runs.flat().map((run) => run.n_test / (run.n_train + run.n_val));
  const overlap = a.fixed && b.fixed ? 0 : mean(ratios);
  const differences = scores.map(([first, second]) => first - second);
  return {
    ...pairedTest(differences, overlap),
    rawP: overlap ? pairedTest(differences, 0).p : undefined,
    seeds,
    scores,
    sameImages: runs.every((pair) => unique(pair.map((run) => run.images)).length === 1),
  };
}
