// Loads the recording's file, and gives the true reason if it cannot be played.
const audio = document.querySelector("audio");
const LARGEST_DOWNLOAD = 500e6; // bytes

function sayUnplayable(reason) {
  if (audio) audio.hidden = true;
  document.querySelector(`#unplayable [data-reason=${reason}]`).hidden = false;
  document.getElementById("unplayable").hidden = false;
}

// Resolves to null, or to the browser's own message if the address cannot be played.
function load(url) {
  return new Promise((resolve) => {
    audio.onloadedmetadata = () => {
      audio.onerror = () => sayUnplayable("damaged");
      resolve(null);
    };
    audio.onerror = () => resolve(audio.error.message);
    audio.src = url;
  });
}

// A page on disk may not ask whether a file exists, but browsers word that failure differently.
async function loadFromDisk() {
  let found = false;
  for (const url of [audio.dataset.relative, audio.dataset.absolute]) {
    const fault = await load(url);
    if (fault === null) return;
    found ||= !/^MEDIA_ELEMENT_ERROR|Failed to open/.test(fault);
  }
  sayUnplayable(found ? "format" : "missing");
}

async function loadFromServer() {
  const url = audio.dataset.relative;
  const head = await fetch(url, { method: "HEAD" }).catch(() => null);
  if (!head?.ok) return sayUnplayable("unserved");
  if (await load(url) !== null) return sayUnplayable("format");
  if (audio.seekable.length && audio.seekable.end(0) > 0) return;
  // This server cannot send a part of a file, so seeking needs a copy of the whole.
  if (head.headers.get("Content-Length") > LARGEST_DOWNLOAD) {
    document.getElementById("unseekable").hidden = false;
  } else {
    await load(URL.createObjectURL(await (await fetch(url)).blob()));
  }
}

if (!audio) sayUnplayable("remote");
else if (location.protocol === "file:") loadFromDisk();
else loadFromServer();
