"use strict";
// The task-by-trial grid, and the panel that opens one trial. Text only ever enters as text nodes.

const TASKS_AT_ONCE = 90;
const CELLS_AT_ONCE = 2000;
const SIGNS = { passed: "✓", failed: "✕", unscored: "?", unsupported: "–", pending: "" };
const LETTERED = ["route", "scaffold", "budget"];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const stories = new Map(data.stories.map((story) => [`${story.trial} ${story.task}`, story]));
const tasks = data.tasks.map(([id, tags, cells]) => ({
  id,
  words: [id, ...tags].join("\n").toLowerCase(),
  trials: cells.map(([number, kind, score, detail]) => (
    { task: id, tags, number, score, detail, kind: data.kinds[kind] }
  )),
}));
let matching = [];
let drawn = 0;
let opened = null;

// A control character, or one that reorders the text around it, is spelled out.
const HIDDEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const spelled = (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
const printable = (child) => typeof child === "string" ? child.replace(HIDDEN, spelled) : child;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean).map(printable));
  return element;
}

const lettered = (kind) => kind.outcome === "failed" && LETTERED.includes(kind.component);

function square(tag, kind) {
  const sign = lettered(kind) ? kind.component[0].toUpperCase() : SIGNS[kind.outcome];
  return make(tag, `cell ${kind.outcome}`, sign);
}

function wanted(trial) {
  const choice = byId("kind").value;
  return !choice || choice === trial.kind.outcome || choice === trial.kind.cause;
}

function row(task) {
  const cells = make("div", "");
  for (const trial of task.trials) {
    const cell = square("button", trial.kind);
    cell.title = cell.ariaLabel = `${task.id} #${trial.number}: ${trial.kind.cause ?? "passed"}`;
    cell.classList.toggle("other", !wanted(trial));
    cell.onclick = () => open(trial);
    cells.append(cell);
  }
  const pending = data.pending ? Math.min(data.trials - task.trials.length, CELLS_AT_ONCE) : 0;
  for (let n = 0; n < pending; n++) cells.append(square("span", { outcome: "pending" }));
  const name = make("bdi", "", task.id);
  name.title = task.id;
  return make("div", "task", name, cells);
}

function drawMore() {
  const room = Math.max(1, Math.min(TASKS_AT_ONCE, Math.floor(CELLS_AT_ONCE / data.trials)));
  byId("grid").append(...matching.slice(drawn, drawn + room).map(row));
  drawn = Math.min(drawn + room, matching.length);
  byId("more").hidden = drawn === matching.length;
  const counts = `${drawn.toLocaleString("en")} of ${matching.length.toLocaleString("en")} tasks.`;
  byId("shown").textContent = !drawn ? "No task matches." : drawn < tasks.length ? counts : "";
}

function filter() {
  const words = byId("search").value.trim().toLowerCase();
  matching = tasks.filter((task) => task.words.includes(words) && task.trials.some(wanted));
  drawn = 0;
  byId("grid").replaceChildren();
  drawMore();
}

function* account(trial) {
  const { kind } = trial;
  const story = stories.get(`${trial.number} ${trial.task}`);
  const partial = trial.score > 0 && trial.score < 1 && `score ${+trial.score.toPrecision(6)}`;
  yield make(
    "p", "verdict", square("span", kind), make("b", "", kind.outcome),
    kind.cause && make("code", "", kind.cause),
    make("span", "soft", [kind.component && `component ${kind.component}`, partial, ...trial.tags]
      .filter(Boolean).join(" · ")),
  );
  if (trial.detail) yield make("pre", "", trial.detail);
  if (kind.cause) yield make("p", "small", kind.advice);
  if (!story) {
    yield make("p", "small", stories.size
      ? "This page leaves out the transcript. evalpact show prints it from the bundle."
      : "The bundle holds no transcript of this trial.");
    return;
  }
  yield make("p", "stages small", ...story.stages.map(([name, status, seconds]) => (
    make("span", "", `${SIGNS[status] ?? "–"} ${name}`, seconds >= 0.005 && ` ${seconds.toFixed(2)} s`)
  )));
  for (const [type, title, text] of story.entries) {
    const entry = make("div", "entry", make("h3", "", title), text && make("pre", "", text));
    entry.dataset.kind = type;
    yield entry;
  }
}

function neighbour(step) {
  const listed = matching.flatMap((task) => task.trials.filter(wanted));
  const at = listed.indexOf(opened);
  return at < 0 ? undefined : listed[at + step];
}

function open(trial) {
  if (!trial) return;
  opened = trial;
  byId("trial-title").textContent = printable(`${trial.task} #${trial.number}`);
  byId("trial").replaceChildren(...account(trial));
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  const panel = document.querySelector("dialog");
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
}

function drawControls() {
  const kinds = [...data.kinds, ...(data.pending ? [{ outcome: "pending" }] : [])];
  const order = Object.keys(SIGNS);
  kinds.sort((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome) || lettered(a) - lettered(b));
  const labelled = (kind) => kind.outcome === "failed" ? `failed: ${kind.component}` : kind.outcome;
  for (const [label, kind] of new Map(kinds.map((kind) => [labelled(kind), kind]))) {
    byId("legend").append(make("span", "", square("span", kind), label));
  }
  const outcomes = order.filter((outcome) => data.kinds.some((kind) => kind.outcome === outcome));
  const causes = data.kinds.map((kind) => kind.cause).filter(Boolean).sort();
  for (const choice of new Set([...outcomes, ...causes])) byId("kind").append(new Option(choice, choice));
  byId("grid").style.setProperty("--trials", data.trials);
}

function listen() {
  const panel = document.querySelector("dialog");
  byId("search").oninput = byId("kind").onchange = filter;
  byId("more").onclick = drawMore;
  byId("previous").onclick = () => open(neighbour(-1));
  byId("next").onclick = () => open(neighbour(1));
  byId("close").onclick = () => panel.close();
  panel.onmousedown = (event) => event.offsetX < 0 && event.target === panel && panel.close();
  document.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (panel.open && step) open(neighbour(step));
  };
  for (const button of document.querySelectorAll("[data-task]")) {
    const id = JSON.parse(button.dataset.task);
    const number = Number(button.dataset.trial);
    button.onclick = () => open(
      tasks.find((task) => task.id === id).trials.find((trial) => trial.number === number),
    );
  }
}

if (tasks.length) {
  drawControls();
  listen();
  filter();
}
