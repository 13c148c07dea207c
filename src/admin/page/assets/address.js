// What the page shows is in its address, so that a link or a reload gives the same view.

export function readAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  return { route: parts.get("route"), search: parts.get("search") ?? "" };
}

/** @param {string} name */
export function linkToRoute(name) {
  return `#route=${encode(name)}`;
}

/** @param {string} search */
export function linkToSearch(search) {
  return search ? `#search=${encode(search)}` : "#";
}

/** @param {string} text */
function encode(text) {
  return encodeURIComponent(text.toWellFormed()).replaceAll("%2F", "/");
}
