// The sortable table of conditions, which opens to runs; and the runs that went wrong.

const FIRST_ROWS = 12;

function columnsFor({ data, shown }) {
  const varying = differing(shown);
  // Other settings are named where they tell a row from others on its data set.
  const byData = Map.groupBy(shown, (each) => each.settings["Data set"]);
  const rest = new Map([...byData].map(([name, own]) => [name, differing(own).filter((x) => !data.filters.includes(x))]));
  const others = ({ settings }) => rest.get(settings["Data set"]).flatMap((label) => settings[label] ?? []).join(", ");
  const named = (label) => ({ label, text: (each) => each.settings[label] });
  return [
    ...data.filters.filter((label) => varying.includes(label) || label === "Model").map(named),
    ...(shown.some(others) ? [{ label: "Other settings", text: others }] : []),
    {
      label: "Accuracy, %",
      text: ({ interval }) => (interval.length ? withInterval(interval) : "–"),
      value: ({ interval }) => interval[0] ?? -1,
    },
    { label: "Seeds", value: (each) => finished(each).length },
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

function picks(condition, { a, b, state, update }) {
  const { id } = condition;
  if (!finished(condition).length) return [];
  const paired = condition === a || condition === b;
  const pick = (letter, pressed, change, rest) =>
    button(`${letter} ${id}`, letter, () => update(change), { ariaPressed: pressed, className: `vl-side-${letter}`, ...rest });
  return [
    pick("A", condition === a, { a: id, b: condition === b ? a.id : b?.id }, { title: "Choose as A" }),
    pick("B", condition === b, { a: condition === a ? b?.id : a.id, b: id }, { title: "Choose as B" }),
    pick("+", !paired && state.also.includes(id), { also: toggled(state.also, id) }, { title: "Add its curve", disabled: paired }),
  ];
}

function runDetail(run, { settings }) {
  const facts = Object.entries({ Settings: Object.values(settings).join(", "), ...run.facts });
  return [
    el("p.vl-source", {}, `Run ${run.id}`),
    el("dl", {}, facts.map(([label, text]) => [el("dt", {}, label), el("dd", {}, text)])),
    run.damage ? banner(run.damage) : escapedInPython(run.confusion),
  ];
}

function runsOf(condition, { state, update }) {
  const row = (run) => {
    if (!("accuracy" in run)) return [run.seed, el("td.vl-prose", { colSpan: 4 }, `Failed: ${run.cause}`)];
    const open = state.run === run.id;
    return [
      button(`run ${run.id}`, String(run.seed), () => update({ run: open ? "" : run.id }), { ariaExpanded: open }),
      decimal(100 * run.accuracy),
      `${run.epochs} of ${run.cap}`,
      run.best_epoch,
      decimal(run.seconds),
    ];
  };
  const open = finished(condition).find((run) => run.id === state.run);
  const heads = ["Seed", "Accuracy, %", "Epochs", "Best epoch", "Seconds"];
  return el("div.vl-runs", {}, grid(heads, condition.runs.map(row)), open && runDetail(open, condition));
}

function conditionTable(view) {
  const { data, shown, a, b, state, update } = view;
  const columns = columnsFor(view);
  const rows = (condition, place, above) => {
    const open = state.open.includes(condition.id);
    const done = finished(condition).length;
    const failed = condition.runs.length - done;
    const seeds = failed ? `${done}, ${failed} failed` : String(done);
    const toggle = () => update({ open: toggled(state.open, condition.id) });
    // What repeats the row above is faint, so that the eye finds what differs.
    const faint = (text) => (place && text(above[place - 1]) === text(condition) ? ".vl-same" : "");
    const cells = columns.map(({ text, value }) =>
      text
        ? el(value ? "td.vl-score" : `td.vl-words${faint(text)}`, {}, text(condition))
        : el("td.vl-seeds", {}, button(`open ${condition.id}`, seeds, toggle, { ariaExpanded: open, title: "Show its runs" })),
    );
    return [
      el("tr.vl-condition", {}, el("td.vl-picks", {}, picks(condition, view)), cells),
      ...(open ? [el("tr", {}, el("td", { colSpan: columns.length + 1 }, runsOf(condition, view)))] : []),
    ];
  };
  const visible = sorted(shown, columns, state.sort).filter(
    (each, place) => state.all || place < FIRST_ROWS || each === a || each === b || state.open.includes(each.id),
  );
  const varying = differing(shown);
  const common = labelsOf(shown).filter((label) => !varying.includes(label));
  const more = state.all ? "Show fewer" : `Show all ${count(shown.length, "condition")}`;
  return [
    small(
      "Mean test accuracy with its 95% interval. A and B choose the pair, + adds a curve, and the seeds open to runs.",
      common.length > 0 && ` In every row: ${describe(data, shown[0], common)}.`,
    ),
    grid(["Pair", ...columns.map((column) => heading(column, view))], visible.flatMap(rows), ".vl-conditions"),
    shown.length > FIRST_ROWS && el("p", {}, button("all", more, () => update({ all: state.all ? "" : "1" }))),
  ];
}

// A record that cannot be read has no settings, so no filter can hide it.
function faults({ store, shown }) {
  const own = shown.flatMap(({ runs, settings }) =>
    runs
      .filter((run) => !("accuracy" in run) || run.damage)
      .map((run) => [
        run.damage ? "Damaged" : "Failed",
        `${Object.values(settings).join(", ")}; seed ${run.seed}; run ${run.id}`,
        run.damage ?? run.cause,
      ]),
  );
  return [...own, ...store.damaged.map(({ file, cause }) => ["Damaged", file, `It cannot be read (${cause}).`])];
}

const faultTable = (rows) => [
  el("p.vl-title", {}, "Failed and damaged runs"),
  grid(["State", "Run", "Cause"], rows.map(([state, ...texts]) => [state, ...texts.map((text) => el("td.vl-prose", {}, text))])),
  small("Tests pair only the seeds that both sides finished."),
];
