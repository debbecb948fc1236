// Shows the coverage report. The address's fragment is the whole state, so every view has a link.
// Names and sources only ever become text nodes.
"use strict";

const ROWS = 200;
// The browser lays out only the groups of lines that are in view.
const LINES_IN_A_GROUP = 100;
const index = JSON.parse(document.getElementById("index").textContent);
const [view, panel, finder] = ["view", "program", "find"].map((id) => document.getElementById(id));
const withBlocks = ([line, reached, all, program]) => ({ line, reached, all, program });

const files = index.files.map((file, part) => {
  const functions = file.functions.map(([name, row]) => ({ name, part, ...withBlocks(row) }));
  const reached = functions.filter((it) => it.reached > 0).length;
  const path = file.name.replace(/^\//, "");
  const blocks = ["reached", "all"].map((what) => functions.reduce((sum, it) => sum + it[what], 0));
  return { path, part, list: functions, lines: file.lines, functions: [reached, functions.length], blocks };
});

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const addressOf = (state) => "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value !== undefined));
const currentState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const link = (state, ...children) => make("a", { href: addressOf(state) }, ...children);
const note = (text, className = "note") => make("p", { className }, text);
const number = (value) => value.toLocaleString("en");

async function unpack(part) {
  const packed = atob(document.getElementById("part-" + part).textContent);
  const stream = new Blob([Uint8Array.from(packed, (byte) => byte.charCodeAt(0))]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("gzip"))).json();
}

// A column has a title, a cell for each row, and a key to sort by. The address keeps the table's
// order and page under its name.
function table(name, columns, all, firstSort) {
  const box = make("section");
  const change = (changes) => () => {
    const named = Object.entries(changes).map(([what, value]) => [`${name}-${what}`, value]);
    history.replaceState(history.state, "", addressOf({ ...currentState(), ...Object.fromEntries(named) }));
    fill();
    if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
  };
  const fill = () => {
    const [sort, order, page] = ["sort", "order", "page"].map((what) => currentState()[`${name}-${what}`]);
    const sorted = columns.find((it) => it.key && it.title === (sort ?? firstSort));
    const isFalling = order ? order === "down" : Boolean(sorted?.style);
    const rows = [...all];
    if (sorted) rows.sort((a, b) => (isFalling ? -1 : 1) * ((sorted.key(a) > sorted.key(b)) - (sorted.key(a) < sorted.key(b))));
    const heading = (it) => {
      const fallsNext = it === sorted ? !isFalling : Boolean(it.style);
      const onclick = change({ sort: it.title, order: fallsNext ? "down" : "up", page: undefined });
      const ariaSort = it !== sorted ? "none" : isFalling ? "descending" : "ascending";
      return make("th", { className: it.style ?? "", ariaSort }, it.key ? make("button", { onclick }, it.title) : it.title);
    };
    const last = Math.ceil(rows.length / ROWS);
    const current = Math.max(1, Math.min(last, Math.floor(page) || 1));
    const shown = rows.slice((current - 1) * ROWS, current * ROWS);
    const pages = [...new Set([1, current - 1, current, current + 1, last])].filter((it) => it >= 1 && it <= last && last > 1);
    const pageLink = (it) => (it === current ? make("span", { className: "current" }, it) : make("button", { onclick: change({ page: it }) }, it));
    const range = `${number((current - 1) * ROWS + 1)} to ${number((current - 1) * ROWS + shown.length)} of ${number(rows.length)}`;
    const pager = () => make("p", { className: "links" }, make("span", {}, rows.length ? range : "None."), ...pages.map(pageLink));
    const cells = (row) => columns.map((it) => make("td", { className: it.style ?? "" }, it.cell(row)));
    const head = make("thead", {}, make("tr", {}, ...columns.map(heading)));
    const body = make("tbody", {}, ...shown.map((row) => make("tr", {}, ...cells(row))));
    box.replaceChildren(pager(), make("div", { className: "table" }, make("table", {}, head, body)), ...(last > 1 ? [pager()] : []));
  };
  fill();
  return box;
}

function shareColumns(title, tally) {
  const share = (row) => (tally(row)[1] ? tally(row)[0] / tally(row)[1] : -1);
  const bar = (row) =>
    share(row) < 0
      ? ""
      : make("span", {}, (100 * share(row)).toFixed(1) + "%", make("progress", { value: share(row) }));
  const counts = (row) => tally(row).filter((it, at) => it || !at).map(number).join(" of ");
  return [
    { title, style: "number", key: (row) => tally(row)[0], cell: counts },
    { title: title + " (%)", style: "number", key: share, cell: bar },
  ];
}

const missedColumn = (tally) => {
  const key = (row) => tally(row)[1] - tally(row)[0];
  return { title: "Blocks not reached", style: "number", key, cell: (row) => number(Math.max(0, key(row))) };
};

function fileTable(rows, firstSort) {
  const name = { title: "Name", key: (row) => row.name, cell: (row) => link(row.state, row.name) };
  const lines = rows.some((row) => row.lines[1]) ? shareColumns("Lines", (row) => row.lines) : [];
  const columns = [name, ...lines, ...shareColumns("Functions", (row) => row.functions), missedColumn((row) => row.blocks)];
  return table("files", columns, rows, firstSort);
}

function functionTable(functions, hasFiles, firstSort) {
  const place = (it) => ({ file: files[it.part].path, line: it.line });
  const program = (it) => (it.program === null ? "" : programLink(it.program, {}, String(it.program)));
  const blocks = (it) => [it.reached, it.all];
  const columns = [
    { title: "Function", key: (it) => it.name, cell: (it) => (it.line ? link(place(it), it.name) : it.name) },
    ...(hasFiles ? [{ title: "File", key: (it) => it.part, cell: (it) => files[it.part].path }] : []),
    ...shareColumns("Blocks", blocks),
    missedColumn(blocks),
    { title: "Program", style: "number", key: (it) => it.program ?? -1, cell: program },
  ];
  return table("functions", columns, functions, firstSort);
}

const programLink = (program, place, text) => link({ ...currentState(), ...place, program }, text);
const asRow = (file) => ({ ...file, name: file.path, state: { file: file.path } });

// The deepest folder that holds all of these files.
function commonFolder(group) {
  let common = group[0]?.path.replace(/[^/]*$/, "") ?? "";
  for (const file of group) while (!file.path.startsWith(common)) common = common.replace(/[^/]*\/$/, "");
  return common;
}

const topFolder = commonFolder(files);

function trail(path) {
  const steps = [link({}, topFolder.slice(0, -1) || "all")];
  let folder = topFolder;
  for (const name of path.slice(topFolder.length).split("/").filter(Boolean)) {
    folder += name + "/";
    steps.push(" / ", folder.length < path.length ? link({ folder }, name) : name);
  }
  return make("h2", { className: "trail" }, ...steps);
}

// A folder that holds only one thing is passed over.
function folderView(folder) {
  const groups = new Map();
  for (const file of files.filter((file) => file.path.startsWith(folder))) {
    const name = file.path.slice(folder.length).match(/^[^/]*\/?/)[0];
    groups.set(name, [...(groups.get(name) ?? []), file]);
  }
  const rows = [...groups.values()].map((group) => {
    const state = group.length > 1 ? { folder: commonFolder(group) } : { file: group[0].path };
    const sum = (what) => [0, 1].map((at) => group.reduce((total, file) => total + file[what][at], 0));
    const name = (state.folder ?? state.file).slice(folder.length);
    return { name, state, lines: sum("lines"), functions: sum("functions"), blocks: sum("blocks") };
  });
  return [trail(folder), fileTable(rows.sort((a, b) => !a.state.folder - !b.state.folder))];
}

// As people paste it: `name+0x1a/0x200`, `name()` or `folder/file.c:263`.
function readWanted(typed) {
  const [, name, line] = typed.trim().match(/^(?:\? )?(.*?)(?:\+0x.*|\(\)|:(\d+)(?::\d+)?)?$/s);
  return { name: name.toLowerCase().replace(/^(\.{0,2}\/)+/, ""), line };
}

// Either path may have more folders in front than the other.
function filesNamed(name) {
  const endsIn = (long, short) => ("/" + long).endsWith("/" + short);
  return files.filter(({ path }) => endsIn(path.toLowerCase(), name) || endsIn(name, path.toLowerCase()));
}

function findView({ name, line }) {
  const exact = filesNamed(name);
  const found = new Set([...exact, ...files.filter((file) => file.path.toLowerCase().includes(name))]);
  const rows = [...found].map((file) => ({ ...asRow(file), state: { file: file.path, line } }));
  const functions = files.flatMap((file) => file.list.filter((it) => it.name.toLowerCase().includes(name)));
  functions.sort((a, b) => (b.name.toLowerCase() === name) - (a.name.toLowerCase() === name));
  const parts = [
    ...(rows.length ? [make("h2", {}, "Files"), fileTable(rows)] : []),
    ...(functions.length ? [make("h2", {}, "Functions"), functionTable(functions, true)] : []),
  ];
  return parts.length ? parts : [note("No file or function has that in its name.")];
}

function unreachedView() {
  const functions = files.flatMap((file) => file.list.filter((it) => !it.reached));
  const rows = files.filter((file) => !file.functions[0] && file.functions[1]).map(asRow);
  return [
    make("h2", {}, "Files of which nothing is reached"),
    fileTable(rows, "Blocks not reached"),
    make("h2", {}, "Functions of which nothing is reached"),
    functionTable(functions, true, "Blocks not reached"),
  ];
}

function sourceLine(file, line, text, statements) {
  const { reached, all, program } = statements ?? {};
  const className = !statements ? "" : !reached ? "missed" : reached < all ? "partly" : "reached";
  const title = statements ? `${reached} of its ${all} statements and their copies ran` : "";
  const address = `#file=${encodeURIComponent(file.path)}&line=${line}`;
  const witness = reached
    ? make("a", { href: `${address}&program=${program}` }, "#" + program)
    : make("span", {}, statements ? "none" : "");
  return make("div", { id: "L" + line, className, title }, make("a", { href: address }, line), witness, make("code", {}, text));
}

async function fileView(path) {
  const file = files.find((file) => file.path === path);
  if (!file) return [note("The report has no such file.")];
  const body = await unpack(file.part);
  const order = (a, b) => a.line - b.line || b.reached - a.reached;
  const functions = functionTable([...file.list].sort(order), false);
  if (!body.lines.length) return [trail(path), functions];

  const statements = new Map(body.lines.map((row) => [row[0], withBlocks(row)]));
  const texts = body.text?.replace(/^\uFEFF|\r?\n$/g, "").split(/\r?\n/) ?? [];
  const lines = texts.map((text, at) => sourceLine(file, at + 1, text, statements.get(at + 1)));
  for (const [line, held] of statements) if (line > texts.length) lines.push(sourceLine(file, line, "", held));
  const source = make("div", { className: "source" });
  for (let at = 0; at < lines.length; at += LINES_IN_A_GROUP) {
    source.append(make("section", {}, ...lines.slice(at, at + LINES_IN_A_GROUP)));
  }
  const counts = (what) => `${file[what].map(number).join(" of ")} ${what}`;
  const key = (className, text) => make("span", { className }, text);
  return [
    trail(path),
    make("details", {}, make("summary", {}, counts("functions") + " reached"), functions),
    make("p", { className: "key" }, counts("lines") + " reached. Statements of a line:",
      key("reached", "all ran"), key("partly", "some"), key("missed", "none"),
      "A line has no colour where nothing shows whether it ran. A #number is a program that runs it."),
    ...(body.problem ? [note(`The source is not shown: ${body.problem}.`, "warning")] : []),
    source,
  ];
}

async function programPanel({ program, ...state }) {
  const group = index.programs.findLastIndex((first) => first <= Number(program));
  const text = group < 0 ? undefined : new Map(await unpack(files.length + group)).get(Number(program));
  const heading = make("h2", {}, "Program " + program, link(state, "Close"));
  return [heading, text === undefined ? note("The report has no such program.") : make("pre", {}, text)];
}

// Heights change as groups of lines are laid out, so a place in a file is a line and its distance
// from the top.
function rememberPlace() {
  const left = view.getBoundingClientRect().left + 4;
  const line = document.elementFromPoint(left, innerHeight / 2)?.closest(".source [id]");
  const isOpen = view.querySelector("details")?.open;
  history.replaceState({ scrollY, line: line?.id, top: line?.getBoundingClientRect().top, isOpen }, "");
}

function returnTo(place) {
  if (place.isOpen) view.querySelector("details")?.setAttribute("open", "");
  const line = document.getElementById(place.line);
  line?.scrollIntoView();
  scrollTo(0, line ? scrollY + line.getBoundingClientRect().top - place.top : place.scrollY);
}

const title = document.title;
let shown = null;

async function show() {
  const [hash, state, place] = [location.hash, currentState(), history.state];
  const { folder, unreached, program } = state;
  const wanted = state.find?.trim() ? readWanted(state.find) : undefined;
  const named = wanted?.line ? filesNamed(wanted.name) : [];
  const only = named.length === 1 ? named[0] : files.length === 1 && !wanted && !unreached ? files[0] : undefined;
  const [file, line] = [state.file ?? only?.path, state.line ?? wanted?.line];
  const key = JSON.stringify([file ?? wanted, folder, unreached]);
  let parts = null;
  if (key !== shown) {
    if (file) parts = await fileView(file);
    else parts = wanted ? findView(wanted) : unreached ? unreachedView() : folderView(folder ?? topFolder);
  }
  const programParts = program === undefined ? [] : await programPanel(state);
  if (hash !== location.hash) return;

  if (parts) {
    view.replaceChildren(...parts);
    scrollTo(0, 0);
  }
  shown = key;
  document.title = [file ?? folder, title].filter(Boolean).join(" · ");
  if (document.activeElement !== finder) finder.value = state.find ?? "";
  panel.replaceChildren(...programParts);
  panel.hidden = program === undefined;
  view.querySelector(".chosen")?.classList.remove("chosen");
  const chosen = document.getElementById("L" + line);
  chosen?.classList.add("chosen");
  const top = chosen?.getBoundingClientRect().top;
  if (place) returnTo(place);
  else if (parts || top < 0 || top > innerHeight) chosen?.scrollIntoView({ block: "center" });
}

finder.addEventListener("input", () => {
  const hash = addressOf({ find: finder.value });
  if (location.hash.startsWith("#find=")) location.replace(hash);
  else location.hash = hash;
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !panel.hidden) location.hash = addressOf({ ...currentState(), program: undefined });
});
history.scrollRestoration = "manual";
addEventListener("click", (event) => event.target.closest("a") && rememberPlace(), true);
addEventListener("scrollend", () => shown && rememberPlace());
addEventListener("hashchange", show);
show();
