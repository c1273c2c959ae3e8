// Under `vitlib browse`, the page watches for a store that goes and for a server that stops.

const page = mount(document.querySelector("main"), { linked: true, readAgain: () => watch(true) });
let existed = null; // which stores there were when the runs were read; null until they are

async function watch(asked) {
  const get = async (name) => (await fetch(name)).json();
  let data;
  try {
    if (!asked && String(await get("exists.json")) === existed) return;
    page.warn("Reading the runs…");
    data = await get("runs.json");
  } catch {
    existed = null;
    return page.warn("The server does not answer, so what is shown may be out of date. Start vitlib browse again.");
  }
  existed = String(data.stores.map((store) => store.exists));
  page.show(data);
}

(async () => {
  for (;;) {
    await watch(false);
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
})();
