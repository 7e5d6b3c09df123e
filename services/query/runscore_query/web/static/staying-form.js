// Sends a form without leaving it, and takes from the answer only the part that the button is for.
// So a secret that has been typed stays in its field, and is never in a page.
"use strict";

const stayingForm = document.querySelector("[data-stays]");
const latestAsked = new Map();
let isBusy = false;

async function send(action, partId) {
  const body = new URLSearchParams(new FormData(stayingForm));
  body.set("do", action);
  const asking = fetch(stayingForm.action, { method: "POST", body }).catch(() => null);
  latestAsked.set(partId, asking);
  const response = await asking;
  if (response?.redirected && action === "save" && new URL(response.url).pathname !== "/sign-in") {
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
  if (partId === "criteria") [...document.querySelectorAll("[name=criterion_name]")].at(-1)?.focus();
}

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
