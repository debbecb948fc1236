// Keeps the state of the run true on every page, and a live page's figures too. It changes only
// what differs, so focus, selection, scrolling and open sections stay as they are.
"use strict";

{
  const INTERVAL_MILLISECONDS = 2000;
  const SOON_MILLISECONDS = 300;
  const main = document.querySelector("main");
  const [state, notice] = ["state", "notice"].map((id) => document.getElementById(id));
  let answered = new Date();

  const keyOf = (node) => [node.nodeName, node.id || node.dataset?.key || node.type].join();
  const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

  function updateChildren(old, fresh) {
    const spare = new Map();
    for (const child of old.childNodes) {
      if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
      spare.get(keyOf(child)).push(child);
    }
    const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
    for (const child of [...spare.values()].flat()) child.remove();
    let next = old.firstChild;
    for (const [kept, child] of pairs) {
      if (kept === next) next = next.nextSibling;
      else old.insertBefore(kept ?? child, next);
      if (kept) update(kept, child);
    }
  }

  function update(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (!isSelected(old) || !main.contains(old)) old.data = fresh.data;
      return;
    }
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
      if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
      else old.removeAttribute(name);
    }
    updateChildren(old, fresh);
  }

  const load = async (address) => (await fetch(address)).text();
  const parse = (text) => new DOMParser().parseFromString(text, "text/html");

  async function refresh() {
    const top = parse(await load("/state"));
    const [refreshes, now] = [main.dataset.refresh ?? "never", top.getElementById("state")];
    const isDue = refreshes !== "never" && !document.hidden;
    if (isDue || (main.dataset.refresh && now.className !== state.className)) {
      const text = await load(location.href);
      // The page that takes this one's place has a style that this one's policy forbids even to parse.
      if (refreshes === "reload" && !text.includes('<main data-refresh="reload"')) return location.reload();
      update(main, parse(text).querySelector("main"));
    }
    update(state, now);
    update(notice, top.getElementById("notice"));
    answered = new Date();
  }

  function lose() {
    const time = answered.toLocaleTimeString();
    Object.assign(state, { className: "lost", textContent: "no answer" });
    notice.textContent =
      `The dashboard has not answered since ${time}, and this page is from then. ` +
      `If it has ended, run: trapline serve ${notice.dataset.dir}`;
    for (const it of main.querySelectorAll(".card span")) it.textContent = it.textContent.replace(/, now$/, `, at ${time}`);
  }

  // The clipboard's own interface is missing on a shared dashboard, which has no TLS.
  addEventListener("click", (event) => {
    if (!event.target.matches("button.copy")) return;
    event.preventDefault();
    const text = event.target.closest("details").querySelector("pre").textContent;
    const fill = (copying) => {
      copying.clipboardData.setData("text/plain", text);
      copying.preventDefault();
    };
    addEventListener("copy", fill);
    event.target.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    removeEventListener("copy", fill);
  });

  (async () => {
    while (state.className !== "finished") {
      await refresh().catch(lose);
      const isWaiting = ["soon", "reload"].includes(main.dataset.refresh) && state.className !== "lost";
      await new Promise((done) => setTimeout(done, isWaiting ? SOON_MILLISECONDS : INTERVAL_MILLISECONDS));
    }
  })();
}
