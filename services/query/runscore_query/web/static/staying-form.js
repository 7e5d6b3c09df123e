// Sends a form without leaving it, and takes from the answer only the part that the button is for.
// So a secret that has been typed stays in its field, and is never in a page.
"use strict";

const stayingForm = document.querySelector("[data-stays]");
const latestAsked = new Map();
const openedWith = stayingForm.elements.was.value;
let isBusy = false;

async function send(action, partId, fields = new FormData(stayingForm)) {
  const body = new URLSearchParams(fields);
  body.set("csrf", stayingForm.elements.csrf.value);
  body.set("do", action);
  const asking = fetch(stayingForm.action, { method: "POST", body }).catch(() => null);
  latestAsked.set(partId, asking);
  const response = await asking;
  if (response?.redirected && action === "save" && new URL(response.url).pathname !== "/sign-in") {
    removeEventListener("pagehide", keepDraft);
    sessionStorage.removeItem(location.href);
    location.assign(response.url);
    return new Promise(() => {});
  }
  const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
  if (latestAsked.get(partId) !== asking) return;
  const problem = document.getElementById("problem");
  if (!page.getElementById("problem")) {
    const why = response?.redirected ? "Sign in again in another tab, and reload." : page.querySelector("main p")?.textContent;
    const notice = { className: "notice bad", textContent: why ?? "Runscore cannot be reached. Try again." };
    return problem.replaceChildren(Object.assign(document.createElement("p"), notice));
  }
  for (const id of [partId, action !== "count" && "problem"].filter(Boolean)) {
    document.getElementById(id).replaceChildren(...page.getElementById(id).childNodes);
  }
  if (partId === "criteria" && action !== "count") [...document.querySelectorAll("[name=criterion_name]")].at(-1)?.focus();
}

function keepDraft() {
  const draft = new URLSearchParams(new FormData(stayingForm));
  ["token", "csrf"].forEach((name) => draft.delete(name));
  draft.set("was", openedWith);
  sessionStorage.setItem(location.href, draft);
}

/** After Back or a reload, where the browser would lose the rows that have been added. */
async function restoreDraft() {
  const kept = sessionStorage.getItem(location.href);
  if (!kept || performance.getEntriesByType("navigation")[0].type === "navigate") return;
  const draft = new URLSearchParams(kept);
  // A draft of an earlier version would undo what has been saved since.
  if (draft.get("was") !== openedWith) return;
  for (const field of stayingForm.querySelectorAll(":is(input, textarea):not(#criteria *)")) {
    if (field.type === "checkbox") field.checked = draft.getAll(field.name).includes(field.value);
    else if (draft.has(field.name)) field.value = draft.get(field.name);
  }
  await Promise.all(["criteria", "reach"].filter((id) => document.getElementById(id)).map((id) => send("count", id, draft)));
}

addEventListener("pagehide", keepDraft);
restoreDraft();

stayingForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = event.submitter;
  if (isBusy) return;
  const label = button.textContent;
  isBusy = true;
  Object.assign(button, { ariaDisabled: "true", textContent: button.dataset.busyText ?? label });
  await send(button.value, button.dataset.swaps);
  Object.assign(button, { ariaDisabled: null, textContent: label });
  isBusy = false;
});

stayingForm.querySelector("[data-counts]").addEventListener("input", () => send("count", "reach"));
