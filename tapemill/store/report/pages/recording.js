// Keeps the text, the lanes and the audio at one time, by mouse or by keyboard.
const timeline = document.getElementById("timeline");
const player = document.querySelector(".player");
const text = document.getElementById("text");
const duration = Number(timeline.dataset.duration);
const words = byTime("[data-end]");
const places = byTime("[data-end], .gap button");
const checks = [...text.querySelectorAll(".check button")];
let current = null;
let now = 0;
let checked = -1;
let isTabbing = false; // the reader moves the focus, so the text does not follow the audio
const speed = document.getElementById("speed");
const AFTER_CHECK = 3; // seconds for which a check is still the one at hand

// Sorted, as two channels' words may overlap.
function byTime(selector) {
  return [...text.querySelectorAll(selector)]
    .map((node) => ({ node, start: Number(node.dataset.start), end: Number(node.dataset.end) }))
    .sort((a, b) => a.start - b.start);
}

function latestBefore(items, time) {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].start <= time + 0.002) low = middle + 1; // a seek may land a hair early
    else high = middle;
  }
  return low - 1;
}

function show(time) {
  now = time;
  document.getElementById("cursor").style.left = `${Math.min(100 * time / duration, 100)}%`;
  const word = words[latestBefore(words, time)];
  const node = word && time < word.end + 0.5 ? word.node : null;
  if (node === current) return;
  current?.classList.remove("now");
  current = node;
  node?.classList.add("now");
  if (node && !isTabbing && audio?.paused === false && document.getElementById("follow").checked) {
    if (text.contains(document.activeElement)) focus(node); // or the focus would scroll away
    else keepInView(node);
  }
}

function keepInView(node, again = true) {
  const { top, bottom } = node.getBoundingClientRect();
  const covered = Math.max(player.getBoundingClientRect().bottom, 0);
  if (top >= covered && bottom <= innerHeight - 24) return;
  const middle = (Math.min(player.offsetHeight, innerHeight / 2) + innerHeight) / 2;
  scrollBy(0, (top + bottom) / 2 - middle);
  // Lines get their true height only once they are in view.
  if (again) requestAnimationFrame(() => keepInView(node, false));
}

function focus(node) {
  if (node.tagName !== "BUTTON") node.tabIndex = -1;
  node.focus({ preventScroll: true });
  keepInView(node);
}

function seek(time) {
  isTabbing = false;
  if (audio) audio.currentTime = time;
  show(time);
}

function goTo(node) {
  if (!node) return;
  seek(Number(node.dataset.start));
  focus(node);
}

function stepWord(step) {
  const focused = words.findIndex(({ node }) => node === document.activeElement);
  const at = focused < 0 ? latestBefore(words, now) : focused;
  goTo(words[focused < 0 && step > 0 && words[at]?.start >= now ? at : at + step]?.node);
}

function stepCheck(step) {
  const starts = checks.map((button) => Number(button.dataset.start));
  const passed = starts.filter((start) => start < now + 0.01).length;
  const at = starts[checked] === starts[passed - 1] ? checked : passed - 1; // two may start at once
  const until = Math.max(Number(checks[at]?.dataset.until), starts[at] + AFTER_CHECK);
  const isThere = now < until && (at === checked || now > starts[at]);
  const next = isThere ? at + step : starts.filter((start) => start < now).length - (step < 0);
  checked = (next + checks.length) % checks.length;
  goTo(checks[checked]);
}

function follow() {
  show(audio.currentTime);
  if (!audio.paused) requestAnimationFrame(follow); // `timeupdate` is too rare for words
}

function togglePlay() {
  isTabbing = false;
  if (audio?.paused) audio.play().catch(() => {}); // the page says why it cannot
  else audio?.pause();
}

const KEYS = {
  " ": togglePlay,
  k: togglePlay,
  ArrowRight: () => stepWord(1),
  ArrowLeft: () => stepWord(-1),
  n: () => stepCheck(1),
  p: () => stepCheck(-1),
};

addEventListener("keydown", (event) => {
  const { key, target } = event;
  isTabbing ||= key === "Tab";
  const isControl = key === " " && target.matches("audio, input, select, summary, .player button");
  if (!KEYS[key] || isControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
  KEYS[key]();
}, { capture: true });
text.addEventListener("click", ({ target }) => {
  if (target.dataset.start) seek(Number(target.dataset.start));
});
text.addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible")) keepInView(target); // a click must not move its target
});
timeline.addEventListener("click", ({ clientX, target }) => {
  const { left, width } = timeline.getBoundingClientRect();
  // A short stretch is drawn wider than it is, so a click on one goes to its start.
  const time = Number(target.dataset.start ?? duration * (clientX - left) / width);
  seek(time);
  const at = latestBefore(places, time);
  const [before, after] = [places[at], places[at + 1]];
  const nearest = !before || (after && after.start - time < time - before.end) ? after : before;
  if (nearest) keepInView(nearest.node);
});
document.getElementById("next")?.addEventListener("click", () => stepCheck(1));
audio?.addEventListener("play", () => {
  isTabbing &&= text.contains(document.activeElement); // this event may arrive after a later Tab
  follow();
});
// The player's own buttons keep all keys to themselves, so a click must not leave the focus there.
for (const name of ["play", "pause", "seeked", "volumechange"]) {
  audio?.addEventListener(name, () => {
    if (document.activeElement === audio && audio.matches(":hover")) audio.blur();
  });
}
speed.addEventListener("change", () => {
  if (audio) audio.playbackRate = audio.defaultPlaybackRate = Number(speed.value);
});
audio?.addEventListener("seeked", () => {
  show(audio.currentTime);
  if (current && audio.matches(":focus, :hover")) keepInView(current);
});

const lines = [...text.children];
const before = keepPlace(() => {
  const line = lines.findIndex((each) => each.getBoundingClientRect().bottom > 0);
  return { now, speed: speed.value, line, top: lines[line]?.getBoundingClientRect().top };
});
history.scrollRestoration = "manual"; // lines out of view have no true height to go by
if (before) {
  speed.value = before.speed;
  speed.dispatchEvent(new Event("change"));
  show(before.now);
  audio?.addEventListener("loadedmetadata", () => { audio.currentTime = before.now; });
  const back = () => lines[before.line] && scrollBy(0, lines[before.line].getBoundingClientRect().top - before.top);
  back();
  requestAnimationFrame(() => requestAnimationFrame(back));
}
