// Which of the chosen pair is better, and by how much.

const chip = (letter) => el(`b.vl-chip.vl-side-${letter}`, {}, letter);
const pValue = (p) => (p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`);

function headline(view) {
  const { data, a, b, result } = view;
  if (!b) return "Only one condition here has finished runs, so there is nothing to compare it with.";
  if (!result) return "These two finished no seed in common, so they cannot be paired.";
  const lead = `${decimal(100 * Math.abs(result.difference))} points`;
  const [letter, ahead] = result.difference > 0 ? ["A", a] : ["B", b];
  const labels = differing([a, b]);
  const name = labels.length === 1 ? `${letter}, ${describe(data, ahead, labels)},` : letter;
  if (lead.startsWith("0.0") && !(result.p < 0.05)) return "Neither is ahead.";
  if (result.p === undefined) return `${name} is ahead by ${lead}, which cannot be tested.`;
  if (result.p < 0.05) return `${name} is better, by ${lead}.`;
  return `No clear difference: ${name} is ahead by ${lead}, which may be chance.`;
}

function evidence({ a, result }) {
  const { n, difference, low, high, p, rawP } = result;
  const opening = `A − B is ${signed(100 * difference)} points of test accuracy over ${count(n, `paired ${a.unit}`)}`;
  if (n === 1) return `${opening}. One is too few for a test.`;
  if (p === undefined) return `${opening}. Each gave the same difference, so no test applies.`;
  return `${opening}; 95% interval ${signed(100 * low)} to ${signed(100 * high)}, ${pValue(p)}.`.concat(
    rawP === undefined ? "" : ` They allow for images that the splits share; without that, ${pValue(rawP)}.`,
  );
}

function warnings({ a, b, result }) {
  const labels = differing([a, b]);
  const capped = [a.improving && "A", b.improving && "B"].filter(Boolean);
  return [
    labels.length > 1 &&
      banner(
        el("strong", {}, "Not like for like. "),
        `These two differ in ${labels.length} settings (${labels.join(", ").toLowerCase()}), `,
        "so the gap cannot be put down to any one of them.",
      ),
    result && !result.sameImages && small("The two were not trained and scored on the same images."),
    capped.length > 0 && small(`Most runs of ${listed(capped)} may still have been improving at the epoch cap.`),
  ];
}

function seedBySeed({ a, result }) {
  const rows = result.scores.map(([first, second], place) => [
    result.seeds[place],
    decimal(100 * first),
    decimal(100 * second),
    signed(100 * (first - second)),
  ]);
  return el(
    "details",
    {},
    el("summary", {}, `Each ${a.unit}`),
    grid([a.unit, "A, %", "B, %", "A − B"], rows),
    small("A paired t-test. It is not corrected for choosing the pair after seeing the results."),
  );
}

function answer(view) {
  const { data, a, b, result, scored, update } = view;
  const pair = [a, b].filter(Boolean);
  const labels = differing(pair);
  const side = (condition, place) =>
    el(
      "p.vl-side",
      {},
      chip("AB"[place]),
      el("span", {}, describe(data, condition, b ? labels : ["Model", "Mode"])),
      el("span.vl-score", {}, `${withInterval(condition.interval)} %`),
    );
  const shared = labelsOf(pair).filter((label) => !labels.includes(label));
  const alike = partners(a, scored).filter((other) => other === b || differing([a, other]).length === 1);
  const entries = alike.map((other) => [other.id, describe(data, other, differing([a, other]))]);
  return [
    el("p.vl-answer", {}, headline(view)),
    pair.map(side),
    result && el("p.vl-note", {}, evidence(view)),
    b && warnings(view),
    small(b ? "Both: " : "", describe(data, a, shared), "."),
    result && seedBySeed(view),
    alike.length > 1 && menu("b", "Compare A with, changing one setting", entries, b.id, (id) => update({ a: a.id, b: id })),
  ];
}
