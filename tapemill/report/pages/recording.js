const audio = document.querySelector("audio");
const timeline = document.getElementById("timeline");
const duration = Number(timeline.dataset.duration);
// Sorted, as two channels' words may overlap.
const words = [...document.querySelectorAll("[data-end]")]
  .map((span) => ({ span, start: Number(span.dataset.start), end: Number(span.dataset.end) }))
  .sort((a, b) => a.start - b.start);
let current = null;

function latestBefore(time) {
  let low = 0;
  let high = words.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (words[middle].start <= time) low = middle + 1;
    else high = middle;
  }
  return words[low - 1];
}

function show(time) {
  document.getElementById("cursor").style.left = `${Math.min(100 * time / duration, 100)}%`;
  const word = latestBefore(time + 0.002); // a seek may land a hair early
  const span = word && time < word.end + 0.5 ? word.span : null;
  if (span === current) return;
  current?.classList.remove("now");
  current = span;
  span?.classList.add("now");
  if (word && document.getElementById("follow").checked) keepInView(word.span);
}

function keepInView(span) {
  const { top, bottom } = span.getBoundingClientRect();
  const covered = document.querySelector(".player").getBoundingClientRect().bottom;
  if (top < covered || bottom > innerHeight - 24) span.scrollIntoView({ block: "center" });
}

function seek(time) {
  if (audio) audio.currentTime = time;
  show(time);
}

function follow() {
  show(audio.currentTime);
  if (!audio.paused) requestAnimationFrame(follow); // `timeupdate` is too rare for words
}

function sayUnplayable() {
  audio.hidden = true;
  document.getElementById("unplayable").hidden = false;
}

document.getElementById("text").addEventListener("click", ({ target }) => {
  if (target.dataset.start) seek(Number(target.dataset.start));
});
timeline.addEventListener("click", ({ clientX }) => {
  const { left, width } = timeline.getBoundingClientRect();
  seek(duration * (clientX - left) / width);
});
if (audio) {
  audio.addEventListener("play", follow);
  audio.addEventListener("seeked", () => show(audio.currentTime));
  audio.addEventListener("error", sayUnplayable);
  audio.lastElementChild.addEventListener("error", sayUnplayable);
  audio.load(); // the sources may have failed before anything listened
}
