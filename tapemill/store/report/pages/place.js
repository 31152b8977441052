// Keeps what `describe` returns when the page is left. After a reload it returns that, or else null.
function keepPlace(describe) {
  const key = `tapemill ${location.pathname}`;
  try {
    addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(describe())));
    const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
    return isReload ? JSON.parse(sessionStorage.getItem(key)) : null;
  } catch {
    return null; // the browser allows no storage
  }
}
