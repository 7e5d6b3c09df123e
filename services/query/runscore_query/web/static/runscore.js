// Pages are whole without this script. It keeps them fresh, and saves a few clicks.
"use strict";

const root = document.documentElement;
// Before the first paint, so that the page does not flash.
if (localStorage.theme) root.dataset.theme = localStorage.theme;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The response, or null while the server is away. If the sign-in or the membership has ended, the page says so. */
async function get(url) {
  const response = await fetch(url).catch(() => null);
  if (response && (new URL(response.url).pathname === "/sign-in" || response.headers.has("X-Not-A-Member"))) {
    location.reload();
    return null;
  }
  const notice = document.querySelector("[data-offline]");
  notice.hidden = Boolean(response?.ok);
  notice.textContent = { 403: "You may no longer see this.", 404: "This has been deleted." }[response?.status] ?? "Reconnecting…";
  return response?.ok && !response.redirected ? response : null;
}

/** Runs `step` for as long as the page is open, and not while its tab is hidden. */
async function repeat(step, pause) {
  for (;;) {
    await sleep(pause());
    if (!document.hidden) await step().catch(() => {});
  }
}

/** Replaces a region only when it has changed, and keeps what the reader has opened or focused. */
async function refresh(region) {
  const html = await (await get(region.dataset.refresh))?.text();
  if (html === undefined || html === region.lastHtml) return;
  const opened = [...region.querySelectorAll("details[open]")].map((details) => details.id);
  const focused = region.contains(document.activeElement) && document.activeElement;
  const links = [...region.querySelectorAll("a")];
  region.innerHTML = region.lastHtml = html;
  opened.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  // A button with no id could be taken for another row's, which the next key press would then act on.
  const same = (other) => (focused.id ? other.id === focused.id : focused.href && other.href === focused.href);
  // A figure's link changes with the time, and keeps its place.
  const inItsPlace = region.querySelectorAll("a")[links.indexOf(focused)];
  if (focused) ([...region.querySelectorAll("a, button, summary")].find(same) ?? inItsPlace)?.focus({ preventScroll: true });
}

function keepFresh(region) {
  let last = Date.now();
  repeat(async () => {
    if (!region.querySelector("[data-busy]") && Date.now() - last < 1000 * (region.dataset.everySecs ?? 3)) return;
    last = Date.now();
    await refresh(region);
  }, () => 500);
}

/** A search shows its newest matches first. This goes on until the page is full, or all has been searched. */
async function searchOn() {
  for (let link; (link = document.querySelector("[data-search-on]")); ) {
    link.textContent = "Searching older…";
    const html = await (await get(link.href))?.text().catch(() => undefined);
    if (html === undefined) {
      await sleep(3000);
      continue;
    }
    const fresh = new DOMParser().parseFromString(html, "text/html").querySelectorAll("[data-found]");
    document.querySelectorAll("[data-found]").forEach((part, at) => {
      if (part.textContent !== fresh[at].textContent || part.contains(link)) part.replaceWith(fresh[at]);
    });
  }
}

async function toggleRaw(link) {
  const opening = link.ariaExpanded !== "true";
  link.ariaExpanded = String(opening);
  link.payload?.remove();
  if (!opening) return;
  const payload = Object.assign(document.createElement("pre"), { className: "payload", tabIndex: 0 });
  link.closest("li").append((link.payload = payload));
  payload.textContent = (await (await get(link.href))?.text()) ?? "It could not be loaded.";
}

async function openCut(link) {
  const text = await (await get(link.href))?.text();
  if (text === undefined) return;
  // The server counts characters, where a string's own index counts UTF-16 units.
  const [start, length] = link.dataset.cut.split(" ").map(Number);
  link.replaceWith([...text].slice(start, start + length).join(""));
}

async function copy(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  // The clipboard is there only over HTTPS or on this machine; elsewhere the text is left selected.
  await navigator.clipboard?.writeText(text.textContent).then(() => (button.textContent = "Copied"), () => {});
}

function isOnThisPage(link) {
  const staysHere = link.hash && link.pathname === location.pathname && !link.matches("[data-load]");
  return staysHere && document.getElementById(link.hash.slice(1));
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a, button");
  if (!target || event.metaKey || event.ctrlKey || event.shiftKey) return;
  if (target.matches("[data-copy]")) copy(target);
  else if (target.matches("[data-theme-switch]")) switchTheme();
  else if (target.matches("[data-raw], [data-cut]")) {
    event.preventDefault();
    target.matches("[data-raw]") ? toggleRaw(target) : openCut(target);
  } else if (isOnThisPage(target)) {
    // The step is on this page, so there is nothing to load.
    event.preventDefault();
    location.hash = target.hash;
  }
});

// The second click of a double click may land on the next page, and on whatever button has taken the first one's place.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.detail > 1 && button?.type === "submit" && button.form?.method === "post") event.preventDefault();
});

/** A second click would drop the answer to the first. After a moment it is a retry, which the server can tell. */
function sendOnce(event) {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (event.timeStamp - event.target.sentAt < 2000) event.preventDefault();
  else event.target.sentAt = event.timeStamp;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
  if (!form.matches("[data-in-place]")) return sendOnce(event);
  event.preventDefault();
  const region = form.closest("[data-refresh]");
  if (form.querySelector("[aria-disabled]")) return;
  form.querySelector("button").ariaDisabled = "true";
  const sent = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)), redirect: "manual" }).catch(() => null);
  // Anything but the redirect is a refusal, which the ordinary submission shows as a page.
  if (sent?.type !== "opaqueredirect") return form.submit();
  region.lastHtml = null;
  await refresh(region);
});

// The arrow keys move within a plot, and Tab leaves it.
document.addEventListener("keydown", (event) => {
  const links = [...(event.target.closest("[data-arrows]")?.querySelectorAll("a") ?? [])];
  const at = links.indexOf(event.target);
  if (at < 0 || event.altKey || event.metaKey) return;
  if (event.key === "Tab") links.forEach((link) => (link.tabIndex = link === event.target ? 0 : -1));
  const next = links[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: links.length - 1 }[event.key]];
  if (next) event.preventDefault();
  next?.focus();
});

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll("[data-refresh]").forEach(keepFresh);
  searchOn();
});
