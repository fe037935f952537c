"use strict";
// Choosing two runs, and keeping up with the folder.

const byId = (id) => document.getElementById(id);
let chosen = [];

function showChoice() {
  chosen = chosen.filter((box) => box.checked);
  if (chosen.length > 2) chosen.shift().checked = false;
  const [first, second] = [...chosen].sort((a, b) => a.dataset.started - b.dataset.started
    || a.dataset.place - b.dataset.place);
  byId("choice").hidden = !first;
  byId("compare").hidden = !second;
  if (!first) return;
  byId("chosen").textContent = second
    ? `${first.dataset.name}, then ${second.dataset.name}`
    : `Choose another run to compare with ${first.dataset.name}.`;
  if (second) byId("compare").href = `${byId("choice").dataset.base}runs/${first.value}-${second.value}/`;
}

function watchFolder() {
  const { base } = document.querySelector("script[data-base]").dataset;
  const [runs, damage] = JSON.parse(byId("news").dataset.version);
  async function look() {
    if (document.hidden) return;
    const now = await fetch(`${base}version`).then((answer) => answer.json()).catch(() => null);
    // A figure of a bundle that was found damaged must not stay on show.
    if (now && now[1] !== damage) location.reload();
    byId("news").hidden = !now || now[0] === runs;
  }
  setInterval(look, 5000);
  document.addEventListener("visibilitychange", look);
  byId("reload").onclick = () => location.reload();
}

if (byId("choice")) {
  addEventListener("change", ({ target }) => {
    chosen.push(target);
    showChoice();
  });
  addEventListener("pageshow", () => {
    chosen = [...document.querySelectorAll("input:checked")];
    showChoice();
  });
  watchFolder();
}
addEventListener("pageshow", (event) => event.persisted && location.reload());
