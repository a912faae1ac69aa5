// Each key presses its button. The page works without this script.
let isSent = false;
addEventListener("pageshow", () => (isSent = false));

// A second key before the next host is shown would answer for a host that nobody has seen.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isSent) event.preventDefault();
  isSent = true;
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.target === search) {
    if (event.key === "Escape") search.blur();
    return;
  }
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    search.select();
    search.focus();
    return;
  }
  // On a keyboard without Latin letters, the key's place stands for its letter.
  const letter = /^[a-z]$/i.test(event.key) ? event.key : event.code.replace("Key", "");
  for (const button of document.querySelectorAll("button[aria-keyshortcuts]")) {
    if (button.getAttribute("aria-keyshortcuts") === letter.toLowerCase()) button.click();
  }
});
