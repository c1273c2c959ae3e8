// Elements and numbers. Strings become text nodes, so a user's names stay text.

function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  Object.assign(element, properties);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const fill = (element, ...children) => element.replaceChildren(...el("div", {}, children).childNodes);
const banner = (...children) => el("p.vl-banner", {}, children);
const small = (...children) => el("p.vl-caption", {}, children);
const escapedInPython = (html) => el("div", { innerHTML: html });
const button = (name, text, onclick, rest) => el("button", { type: "button", name, onclick, ...rest }, text);

function menu(name, label, entries, value, change) {
  const options = entries.map(([key, text]) => new Option(text, key, false, key === value));
  const onchange = (event) => change(event.target.value);
  const select = el("select", { name, onchange, ariaLabel: label }, options);
  select.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes its arrow keys
  return el("label", {}, el("span", {}, label), select);
}

function grid(heads, rows, kind = "") {
  const cell = (content) => (content?.tagName?.match(/^T[DH]$/) ? content : el("td", {}, content));
  const line = (row) => (Array.isArray(row) ? el("tr", {}, row.map(cell)) : row);
  const head = el("tr", {}, heads.map((each) => (each.tagName ? each : el("th", {}, each))));
  const table = el(`table.vl-table${kind}`, {}, el("thead", {}, head), el("tbody", {}, rows.map(line)));
  return el("div.vl-scroll", {}, table);
}

const unique = (values) => [...new Set(values)];
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const toggled = (list, item) => (list.includes(item) ? list.filter((x) => x !== item) : [...list, item]);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const listed = (items) => new Intl.ListFormat("en-GB").format(items.map(String));
const decimal = (value, signDisplay = "negative") =>
  value
    .toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1, signDisplay })
    .replace("-", "−");
const signed = (value) => decimal(value, "exceptZero");
const withInterval = ([mean, low, high]) =>
  decimal(mean) + (low === undefined ? "" : ` [${decimal(low)}, ${decimal(high)}]`);
