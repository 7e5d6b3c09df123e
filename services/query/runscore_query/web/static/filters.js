// The filter forms: a choice applies by itself, a picker searches, and Back shows what is in force.
"use strict";

/** Only that one choice, so that a range which is half typed is not sent with it. */
function applyAlone(control) {
  const fields = new URLSearchParams([...control.form.querySelectorAll("[type=hidden]")].map((one) => [one.name, one.value]));
  fields.append(control.name, control.value);
  fields.append("tidy", "");
  if (control.value) location.assign(`${control.form.getAttribute("action")}?${fields}`);
}

async function choicesOf(name, holding = "") {
  const response = await get(`${root.dataset.home}/choices?${new URLSearchParams({ of: name, holding })}`);
  return response && Object.entries(await response.json()).map(([value, label]) => new Option(label, value));
}

async function suggest(input) {
  const typed = input.value;
  const options = await choicesOf(input.dataset.choices, typed);
  if (options && input.value === typed) input.list.replaceChildren(...options);
}

function checkRange(range) {
  const [key, low, high] = range.children;
  key.setCustomValidity(!key.value && (low.value || high.value) ? "Choose the score that this range is of." : "");
  high.setCustomValidity(low.value && high.value && +low.value > +high.value ? "This is below the lowest." : "");
}

// With keys, each arrow would be a choice, so they use Apply.
let usingPointer = false;
document.addEventListener("pointerdown", () => (usingPointer = true));
document.addEventListener("keydown", () => (usingPointer = false));
document.addEventListener("change", (event) => {
  if (usingPointer && event.target.matches("select[data-applies]")) applyAlone(event.target);
});

document.addEventListener("focusin", (event) => event.target.matches("input[data-choices]") && suggest(event.target));
document.addEventListener("input", (event) => {
  const control = event.target;
  if (control.closest("[data-range]")) checkRange(control.closest("[data-range]"));
  if (!control.matches("input[data-choices]")) return;
  const isPicked = !event.inputType || event.inputType === "insertReplacementText";
  if (isPicked && control.matches("[data-applies]")) applyAlone(control);
  else suggest(control);
});

document.addEventListener("click", (event) => {
  document.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = menu.contains(event.target)));
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = false));
});

// A browser puts back what had been chosen, which is a filter of the page that came next.
addEventListener("pageshow", () => setTimeout(() => document.querySelectorAll("form.filters").forEach((form) => form.reset())));

// Enter takes the one suggestion that is left, in place of the words that found it.
document.addEventListener("keydown", (event) => {
  const options = event.key === "Enter" && event.target.matches("input[data-choices]") && event.target.list.options;
  if (options?.length === 1 && event.target.value) event.target.value = options[0].value;
});
