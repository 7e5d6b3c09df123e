// The session page: follows the run as it goes on.
"use strict";

const AT_THE_END_PX = 80;
/** What the server last sent for each live part, which may since have been opened or added to. */
const sentAs = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

function replaceKeepingState(old, fresh) {
  const wasOpen = [old, ...old.querySelectorAll("details")].map((one) => one.open);
  const list = old.querySelector("ol");
  const [scrolled, wasAtEnd] = list ? [list.scrollTop, list.scrollHeight - list.scrollTop - list.clientHeight < 8] : [];
  const focused = old.contains(document.activeElement) && document.activeElement.href;
  old.replaceWith(fresh);
  [fresh, ...fresh.querySelectorAll("details")].forEach((one, place) => (one.open = wasOpen[place] ?? one.open));
  if (list) fresh.querySelector("ol").scrollTop = wasAtEnd ? fresh.querySelector("ol").scrollHeight : scrolled;
  if (focused) [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

/** Touches only the parts that have changed, so that what is being read stays as it is. */
function update(page) {
  const parts = [...page.querySelectorAll("[data-live]")];
  const kept = new Set(parts.map((part) => part.id));
  document.querySelectorAll("[data-live]").forEach((part) => kept.has(part.id) || part.remove());
  let previousStep = null;
  for (const part of parts) {
    const [old, html] = [document.getElementById(part.id), part.outerHTML];
    if (!old) previousStep ? previousStep.after(part) : document.querySelector(".steps").prepend(part);
    else if (sentAs.get(part.id) !== html) replaceKeepingState(old, part);
    sentAs.set(part.id, html);
    if (part.matches(".step")) previousStep = document.getElementById(part.id);
  }
}

async function follow() {
  const response = await get(document.querySelector("[data-follow]").dataset.follow);
  if (response?.status !== 200) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const wasLastPage = !document.querySelector("[data-later]");
  const isAtTheEnd = scrollY > 0 && root.scrollHeight - scrollY - innerHeight < AT_THE_END_PX;
  update(page);
  if (!(isAtTheEnd && wasLastPage)) return;
  const later = document.querySelector("[data-later]");
  if (later) location.assign(`${later.href}#pages-below`);
  else scrollTo(0, root.scrollHeight);
}

const findBox = document.querySelector("[name=find]");
findBox?.form.addEventListener("submit", (event) => {
  const next = document.querySelector("[data-next-match]");
  if (!next || findBox.value !== findBox.defaultValue) return;
  event.preventDefault();
  next.click();
});
// After the browser has gone to the match, which takes the focus away.
if (findBox?.value) addEventListener("load", () => setTimeout(() => findBox.focus({ preventScroll: true })));

repeat(follow, () => (document.querySelector("[data-running]") ? 1000 : 3000));
