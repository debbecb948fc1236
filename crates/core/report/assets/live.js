// Keeps a live page up to date, while it is in view and nothing on it is selected.
"use strict";

const INTERVAL_MILLISECONDS = 2000;

async function refresh() {
  if (document.hidden || !getSelection().isCollapsed) return;
  try {
    const text = await (await fetch(location.href)).text();
    const page = new DOMParser().parseFromString(text, "text/html");
    for (const name of ["header", "main"]) {
      const [old, fresh] = [document, page].map((it) => it.querySelector(name));
      if (!old.isEqualNode(fresh)) old.replaceChildren(...fresh.childNodes);
    }
  } catch {
    Object.assign(document.getElementById("state"), { className: "lost", textContent: "no answer" });
  }
}

(async () => {
  for (;;) {
    await new Promise((done) => setTimeout(done, INTERVAL_MILLISECONDS));
    await refresh();
  }
})();
