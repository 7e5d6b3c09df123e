// Back shows a form as it was sent. With its old nonce, asking for a code again would pass for a double click.
"use strict";

addEventListener("pageshow", () => {
  for (const nonce of document.querySelectorAll("[data-mails-code] [name=nonce]")) {
    // `crypto.randomUUID` is there only over HTTPS or on this machine.
    const bytes = [...crypto.getRandomValues(new Uint8Array(16))];
    nonce.value = bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  }
});
