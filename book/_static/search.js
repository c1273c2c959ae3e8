// Sphinx's search, taught to find numbers, to quote only what a reader sees, and to lead to the hit.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const { htmlToText, makeSearchSummary, _parseQuery } = Search;
  const isWhole = (term) => /^\d+$/.test(term);
  const spellings = (term) => (isWhole(term) ? [term, Number(term).toLocaleString("en")] : [term]);

  Search._parseQuery = (typed) => {
    const query = typed.replace(/(?<=\d),(?=\d{3}\b)/g, "").replace(/(?<=\d)x(?=\d)/g, "×");
    const parsed = _parseQuery(query);
    const [, sought, , marked] = parsed;
    for (const number of splitQuery(query).filter(isWhole)) {  // which Sphinx skips
      sought.add(number);
      spellings(number).forEach((each) => marked.add(each));
    }
    localStorage.setItem("sphinx_highlight_terms", [...marked].join(" "));
    return parsed;
  };

  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("details.hide, .vl-downloads, .onlyprint, svg").forEach((hidden) => hidden.remove());
    const parts = "td, th, p, small, option, figcaption, summary, .vl-forest > *, .vl-pictures span";
    page.querySelectorAll(parts).forEach((part) => part.before(" "));
    return htmlToText(page.documentElement.outerHTML, anchor);
  };

  Search.makeSearchSummary = (html, terms, anchor) => {
    const summary = makeSearchSummary(html, [...terms].flatMap(spellings), anchor);
    // A cut through 26.4 would show 6.4.
    if (summary) summary.textContent = summary.textContent.replace(/^\.{3}\S*|\S*\.{3}$/g, "…");
    return summary;
  };
});

// Coming from a search, mark the passage that holds most of the words sought, and go there.
// Sphinx does not, since the theme loads its search into every page.
addEventListener("load", () => {
  if (DOCUMENTATION_OPTIONS.pagename === "search") return;
  const terms = localStorage.getItem("sphinx_highlight_terms")?.split(" ").filter(Boolean) ?? [];
  localStorage.removeItem("sphinx_highlight_terms");
  if (!terms.length || location.hash) return;
  const parts = "h1, h2, h3, p, dt, tr, pre, figcaption, .vl-forest > span";
  const passages = [...document.querySelectorAll(`article :is(${parts}):not(details.hide *, .onlyprint *)`)];
  const counts = passages.map((passage) => terms.filter((term) => passage.textContent.toLowerCase().includes(term)).length);
  const best = passages[counts.indexOf(Math.max(1, ...counts))];
  if (!best) return;
  terms.forEach((term) => _highlightText(best, term, "highlighted"));
  best.closest("details")?.toggleAttribute("open", true);
  best.scrollIntoView({ block: "center", behavior: "instant" });
});
