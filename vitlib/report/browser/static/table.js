// The sortable table of conditions, which opens to runs; and the runs that went wrong.

const FIRST_ROWS = 12;
const LACKING = "Its predictions.npz is missing or unreadable; its score stands.";

function columnsFor(view) {
  const { data, shown, score } = view;
  const main = FILTERS.filter((label) => !(label in data.unsaid));
  const varying = differing(shown);
  // Other settings are named where they tell a row from others on its data set.
  const byData = Map.groupBy(shown, (each) => each.settings["Data set"]);
  const rest = new Map([...byData].map(([name, own]) => [name, differing(own).filter((x) => !main.includes(x))]));
  const others = ({ settings }) => rest.get(settings["Data set"]).flatMap((label) => settings[label] ?? []).join(", ");
  const named = (label) => ({ label, text: (each) => each.settings[label] });
  return [
    ...main.filter((label) => varying.includes(label) || label === "Model").map(named),
    ...(shown.some(others) ? [{ label: "Other settings", text: others }] : []),
    {
      label: `${scoreName(score)}, %`,
      text: (each) => (hasMean(each, score) ? withInterval(levelOf(view, each)) : "–"),
      value: (each) => levelOf(view, each)[0] ?? -1,
    },
    { label: shown.every((each) => each.unit === "fold") ? "Folds" : "Seeds", value: (each) => each.runs.length },
  ];
}

// `sort` is a column's label, after a minus sign for descending order.
function sorted(conditions, columns, sort) {
  const column = columns.find(({ label }) => label === sort.replace(/^-/, ""));
  if (!column) return conditions;
  const { text, value } = column;
  const { compare: byText } = new Intl.Collator("en", { numeric: true });
  const plain = (each) => text(each).replace(/(?<=\d),(?=\d)/g, "");
  const order = (x, y) => (value ? value(x) - value(y) : byText(plain(x), plain(y)));
  return conditions.toSorted((x, y) => (sort.startsWith("-") ? order(y, x) : order(x, y)));
}

function heading({ label, value }, { state, update }) {
  const [first, second] = value ? [`-${label}`, label] : [label, `-${label}`];
  const ariaSort = { [label]: "ascending", [`-${label}`]: "descending" }[state.sort] ?? null;
  const sort = () => update({ sort: state.sort === first ? second : first });
  return el("th", { ariaSort }, button(`sort ${label}`, label, sort));
}

function picks(condition, { a, b, score, state, update }) {
  const { id } = condition;
  if (!hasMean(condition, score)) return [];
  const paired = condition === a || condition === b;
  const pick = (letter, pressed, change, rest) =>
    button(`${letter} ${id}`, letter, () => update(change), { ariaPressed: pressed, className: `vl-side-${letter}`, ...rest });
  return [
    pick("A", condition === a, { a: id, b: condition === b ? a.id : b?.id }, { title: "Choose as A" }),
    pick("B", condition === b, { a: condition === a ? b?.id : a.id, b: id }, { title: "Choose as B" }),
    pick("+", !paired && state.also.includes(id), { also: toggled(state.also, id) }, { title: "Add its curve", disabled: paired }),
  ];
}

function visibleRows(view) {
  const { shown, a, b, state } = view;
  return sorted(shown, columnsFor(view), state.sort).filter(
    (each, place) => state.all || place < FIRST_ROWS || each === a || each === b || state.open.includes(each.id),
  );
}

function conditionTable(view) {
  const { data, shown, state, update } = view;
  const columns = columnsFor(view);
  const rows = (condition, place, above) => {
    const open = state.open.includes(condition.id);
    const [done, failed] = [condition.runs.length, condition.failed.length];
    const seeds = failed ? `${done}, ${failed} failed` : String(done);
    const toggle = () => update({ open: toggled(state.open, condition.id) });
    // What repeats the row above is faint, so that the eye finds what differs.
    const faint = (text) => (place && text(above[place - 1]) === text(condition) ? ".vl-same" : "");
    const cells = columns.map(({ text, value }) =>
      text
        ? el(value ? "td.vl-score" : `td.vl-words${faint(text)}`, {}, text(condition))
        : el(`td.vl-seeds.vl-by-${condition.unit}`, {}, button(`open ${condition.id}`, seeds, toggle, { ariaExpanded: open, title: "Show its runs" })),
    );
    return [
      el("tr.vl-condition", {}, el("td.vl-picks", {}, picks(condition, view)), cells),
      ...(open ? [el("tr", {}, el("td", { colSpan: columns.length + 1 }, runsOf(condition, view)))] : []),
    ];
  };
  const varying = differing(shown);
  const common = labelsOf(shown).filter((label) => !varying.includes(label) && shown.every(({ settings }) => settings[label]));
  const more = state.all ? "Show fewer" : `Show all ${count(shown.length, "condition")}`;
  return [
    small(
      "Each score has its 95% interval. A and B choose the pair, + adds a curve, and the last column opens to runs.",
      common.length > 0 && ` In every row: ${describe(data, shown[0], common)}.`,
    ),
    grid(["Pair", ...columns.map((column) => heading(column, view))], view.visible.flatMap(rows), ".vl-conditions"),
    shown.length > FIRST_ROWS && el("p", {}, button("all", more, () => update({ all: state.all ? "" : "1" }))),
  ];
}

// A record that cannot be read has no settings, so no filter can hide it.
function faults({ store, shown }) {
  const own = shown.flatMap(({ runs, failed, lacking, settings }) => {
    const name = ({ id, seed }) => `${Object.values(settings).filter(Boolean).join(", ")}; seed ${seed}; run ${id}`;
    return [
      ...failed.map((run) => ["Failed", name(run), run.cause]),
      ...runs.filter((run) => lacking.includes(run.id)).map((run) => ["Damaged", name(run), LACKING]),
    ];
  });
  return [...own, ...store.damaged.map(([file, cause]) => ["Left out", file, cause])];
}

const faultTable = (rows) => [
  el("p.vl-title", {}, "Failed and damaged runs"),
  grid(["State", "Run", "Cause"], rows.map(([state, ...texts]) => [state, ...texts.map((text) => el("td.vl-prose", {}, text))])),
  small("Tests pair only the seeds that both sides finished."),
];
