// Only a page of rows is ever in the document, so the list stays quick for any archive.
const PAGE = 200;
const filters = document.getElementById("filters");
const more = document.getElementById("more");
const searched = RECORDINGS.map(([path, , concerns, status, , language, note]) =>
  [path, concerns, status, language, note].join(" ").normalize().toLowerCase());
let limit = PAGE;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function clock(seconds) {
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two(seconds / 60 % 60)}:${two(seconds % 60)}`;
}

function row([path, page, concerns, status, seconds, language, note, confidence]) {
  const line = document.createElement("tr");
  line.insertCell().append(Object.assign(element("a", path), { href: page }));
  const tags = concerns.length ? concerns : [status];
  line.insertCell().append(...tags.map((tag) => element("span", tag, `tag ${tag}`)));
  line.append(
    element("td", status === "failed" ? "" : clock(seconds), "number"),
    element("td", confidence === null ? "" : `${Math.round(100 * confidence)}%`, "number"),
    element("td", language ?? ""),
    element("td", note, "faint"));
  return line;
}

function show() {
  const terms = filters.search.value.normalize().toLowerCase().split(/\s+/).filter(Boolean);
  const concern = filters.concern.value;
  const found = RECORDINGS.filter((each, index) =>
    (!concern || each[2].includes(concern)) && terms.every((term) => searched[index].includes(term)));
  document.getElementById("rows").replaceChildren(...found.slice(0, limit).map(row));
  const counts = [Math.min(limit, found.length), found.length].map((n) => n.toLocaleString("en"));
  document.getElementById("shown").textContent =
    found.length ? `Showing ${counts.join(" of ")}.` : "No recording matches.";
  more.hidden = found.length <= limit;
}

filters.addEventListener("input", () => { limit = PAGE; show(); });
filters.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", () => { limit += PAGE; show(); });
addEventListener("pageshow", show); // after Back, the browser has restored the filters by this event
