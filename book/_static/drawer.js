// On a phone the contents are a drawer over the text, which a link within the page would leave open.
addEventListener("click", ({ target }) => target.closest("dialog a[href^='#']")?.closest("dialog").close());
