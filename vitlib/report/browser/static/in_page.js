// In a page with no server, the runs stand in the page. A store that holds nothing is not offered.

for (const host of document.querySelectorAll(".vl-static:not(:has(.vl-browser))")) {
  const data = JSON.parse(host.firstElementChild.textContent);
  const stores = data.stores.filter((store) => store.conditions.length || store.damaged.length || store.problem);
  mount(host, { linked: true }).show(stores.length ? { ...data, stores } : data);
}
