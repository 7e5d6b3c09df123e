// The live stream. New rows go above those that the page came with, which stay, and so does their Older link.
"use strict";

const MOST_LIVE_ROWS = 300;
const arrivals = document.querySelector("[data-arrivals]");
const pauseButton = document.querySelector("[data-pause]");
const liveState = document.querySelector("[data-live-state]");
let isPaused = false;

function showState(text) {
  liveState.textContent = text;
  liveState.classList.toggle("paused", text !== "Live");
}

/** The oldest of the new rows give way to one that leads to them. */
function trim() {
  const surplus = [...arrivals.children].slice(MOST_LIVE_ROWS);
  if (!surplus.length) return;
  const gap = document.getElementById("gap").content.querySelector("tr").cloneNode(true);
  gap.dataset.upTo = surplus[0].dataset.upTo;
  gap.querySelector("a").href += `&up_to=${gap.dataset.upTo}`;
  surplus.forEach((row) => row.remove());
  arrivals.append(gap);
}

async function followArrivals() {
  if (isPaused) return;
  const response = await get(arrivals.dataset.arrivals);
  const parsed = document.createElement("template");
  parsed.innerHTML = response ? await response.text() : "";
  if (isPaused) return;
  showState(response ? "Live" : "Offline");
  if (!response) return;
  arrivals.dataset.arrivals = response.headers.get("X-Next");
  const arrived = [...parsed.content.children].filter((row) => !document.getElementById(row.id));
  arrived.forEach((row) => row.classList.add("arrived"));
  arrivals.prepend(...arrived);
  trim();
}

async function learnNames() {
  for (const select of document.querySelectorAll("select[data-names]")) {
    const known = new Set([...select.options].map((option) => option.value));
    select.append(...((await choicesOf(select.dataset.names)) ?? []).filter((option) => !known.has(option.value)));
  }
}

pauseButton.addEventListener("click", () => {
  isPaused = !isPaused;
  pauseButton.textContent = isPaused ? "Resume" : "Pause";
  showState(isPaused ? "Paused" : "Resuming…");
});
repeat(followArrivals, () => 1000);
repeat(learnNames, () => 5000);
