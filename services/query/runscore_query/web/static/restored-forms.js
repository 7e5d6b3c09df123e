// After Back or a reload, a browser puts what was typed into a form back, even over values that have been saved since.
// So each place in the history remembers what its forms were given, and a form that is now given other values is reset.
"use strict";

/** Returns a hash of the values that the server gave the form. Hidden fields are left out, because some are random. */
function givenValuesHash(form) {
  const given = [...form.querySelectorAll("input:not([type=hidden]), textarea, option")].map((field) => {
    if (field.matches("option")) return field.defaultSelected && [field.closest("select").name, field.value];
    if (field.matches("[type=checkbox], [type=radio]")) return field.defaultChecked && [field.name, field.value];
    return field.defaultValue && [field.name, field.defaultValue];
  });
  const text = JSON.stringify([form.getAttribute("action"), given.filter(Boolean)]);
  return [...text].reduce((hash, character) => (Math.imul(hash, 31) + character.codePointAt(0)) | 0, 0);
}

document.addEventListener("DOMContentLoaded", () => {
  const forms = [...document.querySelectorAll("form[method=post]")];
  // `history.state` would serve too, but setting it makes a reload of a form's answer a GET.
  const place = `forms ${window.navigation?.currentEntry?.key ?? location.href}`;
  const isRevisit = performance.getEntriesByType("navigation")[0].type !== "navigate";
  const earlier = isRevisit && JSON.parse(sessionStorage.getItem(place));
  const formHashes = forms.map(givenValuesHash);
  sessionStorage.setItem(place, JSON.stringify(formHashes));
  const outdated = forms.filter((_, at) => earlier && !earlier.includes(formHashes[at]));
  // The browser restores its values as the page is shown.
  addEventListener("pageshow", () => setTimeout(() => outdated.forEach((form) => form.reset())), { once: true });
});
