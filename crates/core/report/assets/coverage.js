// Shows the coverage report. The address's fragment is the whole state, so every view has a link.
// Names and sources only ever become text nodes.
"use strict";

const MOST_ROWS = 500;
const index = JSON.parse(document.getElementById("index").textContent);
const [view, panel, finder] = ["view", "program", "find"].map((id) => document.getElementById(id));
const withBlocks = ([line, reached, all, program]) => ({ line, reached, all, program });

const files = index.files.map((file, part) => {
  const functions = file.functions.map(([name, row]) => ({ name, part, ...withBlocks(row) }));
  const reached = functions.filter((it) => it.reached > 0).length;
  const path = file.name.replace(/^\//, "");
  return { path, part, list: functions, lines: file.lines, functions: [reached, functions.length] };
});

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const link = (state, ...children) => make("a", { href: "#" + new URLSearchParams(state) }, ...children);
const note = (text, className = "note") => make("p", { className }, text);
const number = (value) => value.toLocaleString("en");

async function unpack(part) {
  const packed = atob(document.getElementById("part-" + part).textContent);
  const stream = new Blob([Uint8Array.from(packed, (byte) => byte.charCodeAt(0))]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("gzip"))).json();
}

// A column has a title, a cell for each row, and a key to sort by.
function table(columns, rows) {
  const body = make("tbody");
  const rest = note("");
  const fill = (count) => {
    const cells = (row) => columns.map((it) => make("td", { className: it.style ?? "" }, it.cell(row)));
    body.replaceChildren(...rows.slice(0, count).map((row) => make("tr", {}, ...cells(row))));
    const more = make("button", { onclick: () => fill(count * 4) }, "Show more");
    rest.replaceChildren(...(rows.length > count ? [`${number(count)} of ${number(rows.length)} `, more] : []));
  };
  const heading = ({ title, key, style }) => {
    let order = style ? 1 : -1;
    const sort = () => {
      order = -order;
      rows.sort((a, b) => order * ((key(a) > key(b)) - (key(a) < key(b))));
      fill(MOST_ROWS);
    };
    return make("th", { className: style ?? "" }, key ? make("button", { onclick: sort }, title) : title);
  };
  fill(MOST_ROWS);
  const head = make("thead", {}, make("tr", {}, ...columns.map(heading)));
  return make("div", {}, make("div", { className: "table" }, make("table", {}, head, body)), rest);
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
    { title: "Share", style: "number", key: share, cell: bar },
  ];
}

function fileTable(rows) {
  const name = { title: "Name", key: (row) => row.name, cell: (row) => link(row.state, row.name) };
  const lines = rows.some((row) => row.lines[1]) ? shareColumns("Lines", (row) => row.lines) : [];
  return table([name, ...lines, ...shareColumns("Functions", (row) => row.functions)], rows);
}

function functionTable(functions, state) {
  const place = (it) => ({ file: files[it.part].path, line: it.line });
  const program = (it) => (it.program === null ? "" : link({ ...state, program: it.program }, String(it.program)));
  const columns = [
    { title: "Function", key: (it) => it.name, cell: (it) => (it.line ? link(place(it), it.name) : it.name) },
    ...(state.file ? [] : [{ title: "File", key: (it) => it.part, cell: (it) => files[it.part].path }]),
    ...shareColumns("Blocks", (it) => [it.reached, it.all]),
    { title: "Program", style: "number", cell: program },
  ];
  return table(columns, functions);
}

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
  return make("h2", {}, ...steps);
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
    return { name, state, lines: sum("lines"), functions: sum("functions") };
  });
  return [trail(folder), fileTable(rows.sort((a, b) => !a.state.folder - !b.state.folder))];
}

function findView(text) {
  const matches = (name) => name.toLowerCase().includes(text.toLowerCase());
  const found = files.filter((file) => matches(file.path));
  const rows = found.map((file) => ({ ...file, name: file.path, state: { file: file.path } }));
  const functions = files.flatMap((file) => file.list.filter((it) => matches(it.name)));
  const parts = [
    ...(rows.length ? [make("h2", {}, "Files"), fileTable(rows)] : []),
    ...(functions.length ? [make("h2", {}, "Functions"), functionTable(functions, { find: text })] : []),
  ];
  return parts.length ? parts : [note("No file or function has that in its name.")];
}

function sourceLine(file, line, text, blocks) {
  const state = { file: file.path, line };
  const className = !blocks ? "" : !blocks.reached ? "missed" : blocks.reached < blocks.all ? "partly" : "reached";
  const title = blocks ? `${blocks.reached} of ${blocks.all} blocks reached` : "";
  const program = blocks?.reached
    ? link({ ...state, program: blocks.program }, "#" + blocks.program)
    : make("span", {}, blocks ? "none" : "");
  return make("div", { id: "L" + line, className, title }, link(state, String(line)), program, make("code", {}, text));
}

async function fileView(path) {
  const file = files.find((file) => file.path === path);
  if (!file) return [note("The report has no such file.")];
  const body = await unpack(file.part);
  const order = (a, b) => a.line - b.line || b.reached - a.reached;
  const functions = functionTable([...file.list].sort(order), { file: path });
  if (!body.lines.length) return [trail(path), functions];

  const blocks = new Map(body.lines.map((row) => [row[0], withBlocks(row)]));
  const texts = body.text?.replace(/^\uFEFF|\r?\n$/g, "").split(/\r?\n/) ?? [];
  const source = make("div", { className: "source" });
  texts.forEach((text, at) => source.append(sourceLine(file, at + 1, text, blocks.get(at + 1))));
  for (const [line, held] of blocks) if (line > texts.length) source.append(sourceLine(file, line, "", held));
  const counts = (what) => `${file[what].map(number).join(" of ")} ${what}`;
  const key = (className, text) => make("span", { className }, text);
  return [
    trail(path),
    make("details", {}, make("summary", {}, counts("functions") + " reached"), functions),
    make("p", { className: "key" }, counts("lines") + " reached. Blocks of a line:",
      key("reached", "all reached"), key("partly", "some"), key("missed", "none"),
      "A #number is a program that reaches it."),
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

let shown = null;

async function show() {
  const hash = location.hash;
  const state = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  const { find, folder, line, program } = state;
  const file = state.file ?? (files.length === 1 && !find ? files[0].path : undefined);
  const wanted = JSON.stringify([find, folder, file]);
  let parts = null;
  if (wanted !== shown) parts = find ? findView(find) : file ? await fileView(file) : folderView(folder ?? topFolder);
  const programParts = program === undefined ? [] : await programPanel(state);
  if (hash !== location.hash) return;

  if (parts) {
    view.replaceChildren(...parts);
    scrollTo(0, 0);
  }
  shown = wanted;
  if (document.activeElement !== finder) finder.value = find ?? "";
  panel.replaceChildren(...programParts);
  panel.hidden = program === undefined;
  view.querySelector(".chosen")?.classList.remove("chosen");
  const chosen = document.getElementById("L" + line);
  chosen?.classList.add("chosen");
  const top = chosen?.getBoundingClientRect().top;
  if (parts || top < 0 || top > innerHeight) chosen?.scrollIntoView({ block: "center" });
}

finder.addEventListener("input", () => {
  const hash = "#" + new URLSearchParams({ find: finder.value });
  if (location.hash.startsWith("#find=")) location.replace(hash);
  else location.hash = hash;
});
addEventListener("hashchange", show);
show();
