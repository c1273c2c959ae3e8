// The state of the page, and what is drawn from it. The whole state fits in a link.

const BLANK = { store: "", a: "", b: "", also: [], curve: "", style: "", sort: "", open: [], run: "", all: "" };
const keyOf = (filter) => filter.toLowerCase().replace(" ", "");

function fromQuery(query, filters) {
  const given = new URLSearchParams(query);
  const blank = { ...BLANK, ...Object.fromEntries(filters.map((filter) => [keyOf(filter), ""])) };
  const read = ([key, empty]) => [key, Array.isArray(empty) ? given.getAll(key) : (given.get(key) ?? empty)];
  return Object.fromEntries(Object.entries(blank).map(read));
}

const toQuery = (state) =>
  new URLSearchParams(Object.entries(state).flatMap(([key, value]) => [value].flat().filter(Boolean).map((x) => [key, x])));

const matching = (conditions, filters, state) =>
  conditions.filter(({ settings }) => filters.every((filter) => ["", settings[filter]].includes(state[keyOf(filter)])));

// The chosen pair stays while the filters show it; otherwise a like-for-like one takes its place.
function viewOf(data, state) {
  const store =
    data.stores.find(({ title }) => title === state.store) ??
    data.stores.find(({ conditions }) => conditions.length) ??
    data.stores[0];
  const shown = matching(store.conditions, data.filters, state);
  const scored = shown.filter((condition) => finished(condition).length);
  const [first, second] = unique([state.a, state.b]).flatMap((id) => scored.find((each) => each.id === id) ?? []);
  const [a, b] = first ? [first, second ?? partners(first, scored)[0]] : openingPair(scored);
  return { data, state, store, shown, scored, a, b, result: b && compare(a, b) };
}

function filterBar({ data, store, state, update }) {
  const cleared = fromQuery("", data.filters);
  const stores = data.stores.map(({ title, conditions }) => [title, `${title} (${conditions.flatMap(finished).length})`]);
  const filter = (label) => {
    const key = keyOf(label);
    const left = matching(store.conditions, data.filters, { ...state, [key]: "" }).map((each) => each.settings[label]);
    const values = unique([...store.conditions.map((each) => each.settings[label]), state[key] || []].flat());
    // What the other filters rule out comes last, and says so.
    const entries = values
      .toSorted((x, y) => left.includes(y) - left.includes(x))
      .map((value) => [value, left.includes(value) ? value : `${value} (no runs)`]);
    return menu(key, label, [["", "All"], ...entries], state[key], (value) => update({ [key]: value }));
  };
  return [
    menu("store", "Source", stores, store.title, (title) => update({ ...cleared, store: title })),
    store.conditions.length > 0 && data.filters.map(filter),
  ];
}

function emptiness({ store, shown }) {
  if (store.problem) return store.problem;
  if (!store.exists)
    return `There is no run store for “${store.title}”. Its folder has been moved or deleted, or nothing has been run yet.`;
  if (!store.conditions.length) return "There are no finished runs here yet. Run a notebook, or vitlib compare.";
  return shown.length ? "No run of this selection has finished." : "No runs match these filters.";
}

// A host may give `readAgain`, and `linked` if the page's address is ours to change.
function mount(host, { readAgain, linked }) {
  const parts = Object.fromEntries(
    ["alert", "filters", "tools", "notes", "answer", "controls", "plot", "key", "table", "echo", "faults"].map((name) => [
      name,
      el(`div.vl-part-${name}`),
    ]),
  );
  parts.alert.role = parts.echo.role = "status";
  const title = (text) => el("p.vl-title", {}, text);
  const curves = el("div", { hidden: true }, title("Learning curves"), parts.controls, parts.plot, parts.key);
  const top = [parts.alert, parts.filters, parts.tools, parts.notes, parts.answer];
  const root = el("div.vl-browser", {}, top, curves, el("div", {}, parts.table, parts.echo), parts.faults);
  host.append(root);
  new ResizeObserver(() => parts.plot.data && parts.plot.offsetWidth && Plotly.Plots.resize(parts.plot)).observe(parts.plot);
  const warn = (text) => fill(parts.alert, text && banner(text));
  let data, state;

  function update(change) {
    const focused = root.contains(document.activeElement) && document.activeElement.name;
    state = { ...state, ...change };
    const view = draw();
    if (linked) history.replaceState(null, "", linkTo(view));
    if (focused) root.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }

  const linkTo = ({ store, a, b }) => new URL(`?${toQuery({ ...state, store: store.title, a: a?.id, b: b?.id })}`, location);

  function tools(view) {
    const filtered = data.filters.map(keyOf).filter((key) => state[key]);
    const runs = view.shown.flatMap(finished).length;
    return [
      el("span", {}, `${count(view.shown.length, "condition")}, ${count(runs, "finished run")}`),
      filtered.length > 0 && button("clear", "Clear filters", () => update(Object.fromEntries(filtered.map((key) => [key, ""])))),
      view.shown.length > 0 && exportButtons(view),
      readAgain && button("read", "Read again", readAgain),
      linked && el("a", { href: linkTo(view) }, "Link to this view"),
    ];
  }

  function draw() {
    const view = { ...viewOf(data, state), update };
    const wrong = faults(view);
    const notes = unique(view.shown.flatMap((each) => each.notes.filter((html) => html.includes("vl-banner"))));
    const own = unique([view.a, view.b].flatMap((each) => each?.notes ?? [])).filter((html) => !notes.includes(html));
    fill(parts.filters, filterBar(view));
    fill(parts.tools, tools(view));
    fill(
      parts.notes,
      !view.a && banner(emptiness(view)),
      notes.map(escapedInPython),
      wrong.length > 0 && banner(`${count(wrong.length, "failed or damaged run")}: see the list at the end.`),
    );
    fill(parts.answer, view.a && [answer(view), own.map(escapedInPython)]);
    curves.hidden = !view.a;
    if (view.a) drawCurves(view, parts);
    fill(parts.table, view.shown.length > 0 && [title("Conditions"), conditionTable(view)]);
    const unlike = view.b && differing([view.a, view.b]).length > 1;
    const why = button("why", "See why", () => parts.answer.scrollIntoView({ block: "center" }));
    fill(parts.echo, view.b && [el("span", {}, unlike && el("strong", {}, "Not like for like. "), headline(view)), why]);
    fill(parts.faults, wrong.length > 0 && faultTable(wrong));
    return view;
  }

  function show(document) {
    data = document;
    const first = !state;
    state ??= fromQuery(linked ? location.search : "", data.filters);
    const view = draw();
    const stale = [[state.store, view.store.title], [state.a, view.a?.id], [state.b, view.b?.id]];
    warn(first && stale.some(([asked, got]) => asked && asked !== got) && "The runs that this link names are not all here, so others are shown.");
    state.store = view.store.title; // if this store goes, say so, and do not slip to another
  }

  return { show, warn };
}
