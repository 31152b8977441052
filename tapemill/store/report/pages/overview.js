// Only a page of rows is ever in the document, so the list stays quick for any archive.
// The filters, the rows shown and the place are in the address, so that going back restores them.
const PAGE = 200;
const filters = document.getElementById("filters");
const more = document.getElementById("more");
const rows = document.getElementById("rows");
const choices = [...filters.querySelectorAll("select")];
const searched = RECORDINGS.map(([path, , tags, , language, note, , metadata]) =>
  [path, tags, language, note, Object.entries(metadata).flat()].join(" ").normalize().toLowerCase());
let limit = PAGE;
let beforeReload = keepPlace(() => scrollY);

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function clock(seconds) {
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two(seconds / 60 % 60)}:${two(seconds % 60)}`;
}

function address(place = {}) {
  const given = [...new FormData(filters)].filter(([, value]) => value);
  return `#${new URLSearchParams([...given, ["rows", limit], ...Object.entries(place)])}`;
}

function row([path, page, tags, seconds, language, note, confidence, metadata], index) {
  const line = document.createElement("tr");
  line.insertCell().append(Object.assign(element("a", path), { href: page + address({ at: index }) }));
  line.insertCell().append(...tags.map((tag) =>
    Object.assign(element("span", tag, `tag ${tag}`), { title: MEANINGS[tag] ?? "" })));
  const known = Object.entries(metadata).map(([name, value]) => `${name}: ${value}`);
  line.append(
    element("td", tags[0] === "failed" ? "" : clock(seconds), "number"),
    element("td", confidence === null ? "" : `${Math.round(100 * confidence)}%`, "number"),
    element("td", language ?? ""),
    element("td", known.join(" · "), "metadata"),
    element("td", note, "faint"));
  return line;
}

function show() {
  const terms = filters.search.value.normalize().toLowerCase().split(/\s+/).filter(Boolean);
  const tag = filters.concern.value;
  const chosen = choices.filter((choice) => choice.value);
  const found = RECORDINGS.filter((each, index) =>
    (!tag || each[2].includes(tag))
    && chosen.every((choice) => each[7][choice.dataset.column] === choice.value)
    && terms.every((term) => searched[index].includes(term)));
  rows.replaceChildren(...found.slice(0, limit).map(row));
  const counts = [Math.min(limit, found.length), found.length].map((n) => n.toLocaleString("en"));
  document.getElementById("shown").textContent =
    found.length ? `Showing ${counts.join(" of ")}.` : "No recording matches.";
  more.hidden = found.length <= limit;
}

function change(rowsShown) {
  limit = rowsShown;
  show();
  history.replaceState(null, "", address());
}

function leave({ target }) {
  if (target.tagName !== "A") return;
  const here = address({ at: target.closest("tr").sectionRowIndex, y: Math.round(scrollY) });
  target.hash = here;
  history.replaceState(null, "", here);
}

function restore() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const name of ["search", "concern", ...choices.map((choice) => choice.name)]) {
    filters.elements[name].value = state.get(name) ?? "";
  }
  limit = Math.max(Number(state.get("rows")) || 0, PAGE);
  show();
  const link = rows.children[state.get("at")]?.querySelector("a");
  link?.focus({ preventScroll: true });
  const y = beforeReload ?? state.get("y");
  if (y !== null) scrollTo(0, Number(y));
  else link?.scrollIntoView({ block: "center" });
  beforeReload = null;
}

history.scrollRestoration = "manual";
filters.addEventListener("input", () => change(PAGE));
filters.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", () => {
  const [first, y] = [limit, scrollY];
  change(limit + PAGE);
  rows.children[first].querySelector("a").focus({ preventScroll: true });
  scrollTo(0, y); // a browser would keep the button in view, past the new rows
});
rows.addEventListener("click", leave);
addEventListener("pageshow", restore);
addEventListener("hashchange", restore);
