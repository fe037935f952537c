// A run's trials, as a table or as a grid of tasks.

const ROWS_AT_ONCE = 25;
const TASKS_AT_ONCE = 90;
const CELLS_AT_ONCE = 2000;
const SIBLINGS = 100;
const OUTCOMES = Object.keys(SIGNS);

const passed = (trial) => trial.outcome === "passed";
const keysOf = (trial) => ({ task: trial.task, trial: trial.number });
const inOrder = (a, b) => passed(a) - passed(b) || naturally(a.task, b.task) || a.number - b.number;
const trialsIn = ({ rows, values }) => rows.map((row) => trialOf(row, values)).sort(inOrder);

const trials = trialsIn(data);
const isWhole = trials.length === data.total;
const usuallyShown = trials.every(passed) ? "all" : "failures";

const isNamedBy = (trial, query) => nameOf(trial).toLowerCase() === query.trim().toLowerCase();
const CHOICES = {
  show: (trial) => ["all", passed(trial) ? "passed" : "failures"],
  component: (trial) => [trial.component],
  cause: (trial) => [trial.cause],
  tag: (trial) => trial.tags,
};

// A search for a trial's name, as in `q7 #1`, finds that trial alone.
function filtered(wanted) {
  const { q } = wanted;
  const named = q ? trials.filter((trial) => isNamedBy(trial, q)) : [];
  const found = named.length ? named : trials.filter((trial) => !q || hasWords(trial.words ??= wordsOf(trial), q));
  const chosen = Object.keys(CHOICES).filter((key) => wanted[key]);
  return found.filter((trial) => chosen.every((key) => CHOICES[key](trial).includes(wanted[key])));
}

// A trial that is asked for by name is listed whatever its outcome.
const wantedBy = (state) => ({ show: / #\d+\s*$/.test(state.q ?? "") ? "all" : usuallyShown, ...filterOf(state) });

function tally(name, state) {
  if (!isWhole) return null;
  const counts = tallied(filtered({ ...wantedBy(state), [name]: "" }), CHOICES[name]);
  return name === "show" ? counts.set("", counts.get(usuallyShown) ?? 0) : counts;
}

function wider(state) {
  const all = { ...state, show: "all" };
  const { length } = filtered(all);
  return length && { state: all, label: `${plural(length, "trial")} of another outcome` };
}

async function matching(state) {
  const wanted = wantedBy(state);
  if (served && !isWhole) {
    byId("shown").textContent = "Reading the bundle…";
    const found = await ask(byId("main").dataset.path + "rows", wanted);
    return { items: trialsIn(found), total: found.total };
  }
  const items = filtered(wanted);
  return { items, total: items.length };
}

function columns(items, here) {
  const name = (t) => link({ ...here, ...keysOf(t) }, "", line(t.task), data.trials > 1 && make("span", "soft", ` #${t.number}`));
  const cause = (t) => [
    t.cause ? make("code", "", t.cause) : make("span", "soft", "passed"),
    t.credit && make("span", "credit", t.credit),
    t.answer === null && line(t.detail, "soft"),
  ];
  const text = (key, title) => items.some((t) => t[key]) && { title, className: "text", cell: (t) => line(t[key]) };
  return [
    { title: "Task", className: "name", cell: (t) => [square(t), name(t)] },
    items.some((t) => t.question) && { title: "Question", className: "question", cell: (t) => line(t.question) },
    text("answer", "Read as the answer"),
    text("gold", "Gold"),
    { title: "Cause", className: "", cell: cause },
  ].filter(Boolean);
}

function asTable(items) {
  return {
    groups: items.map((trial) => ({ items: [trial] })),
    size: ROWS_AT_ONCE,
    noun: "trial",
    draw: (groups, here) => [table(columns(items, here), groups.flatMap((group) => group.items))],
  };
}

function taskRow({ task, all, items }, here) {
  const cells = all.map((trial) => {
    const isListed = items.some((item) => item.number === trial.number);
    const cell = link({ ...here, ...keysOf(trial) }, `cell ${trial.outcome}`, signOf(trial));
    cell.title = cell.ariaLabel = printable(`${nameOf(trial)}: ${trial.cause ?? "passed"}`);
    cell.classList.toggle("other", !isListed && Boolean(here.cause || here.component || here.q));
    return cell;
  });
  const pending = data.pending && isWhole ? Math.min(data.trials - all.length, CELLS_AT_ONCE) : 0;
  for (let n = 0; n < pending; n++) cells.push(square({ outcome: "pending" }));
  return make("div", "task", make("div", "", ...cells), make("bdi", "", task));
}

function legend() {
  const kinds = [...trials, ...data.pending ? [{ outcome: "pending" }] : []];
  const named = new Map(kinds.map((t) => [t.outcome === "failed" ? `failed: ${t.component}` : t.outcome, t]));
  const sorted = [...named].sort(([, a], [, b]) => (
    OUTCOMES.indexOf(a.outcome) - OUTCOMES.indexOf(b.outcome) || isLettered(a) - isLettered(b)
  ));
  return make("p", "legend small", ...sorted.map(([label, trial]) => make("span", "", square(trial), label)));
}

function asGrid(items) {
  const tasks = new Map(items.map(({ task }) => [task, { task, all: [], items: [] }]));
  for (const trial of items) tasks.get(trial.task).items.push(trial);
  for (const trial of [...trials, ...items]) {
    if (tasks.has(trial.task)) tasks.get(trial.task).all[trial.number] = trial;
  }
  const groups = [...tasks.values()].map(({ task, all, items }) => (
    { task, all: all.filter(Boolean), items: items.sort((a, b) => a.number - b.number) }
  ));
  for (const group of groups) group.mean = group.all.filter(passed).length / group.all.length;
  return {
    groups: groups.sort((a, b) => a.mean - b.mean || naturally(a.task, b.task)),
    size: Math.max(1, Math.min(TASKS_AT_ONCE, Math.floor(CELLS_AT_ONCE / data.trials))),
    noun: "task",
    draw(shown, here) {
      const grid = make("div", "grid", ...shown.map((group) => taskRow(group, here)));
      grid.style.setProperty("--trials", data.trials);
      return [legend(), grid];
    },
  };
}

function othersOf(trial, state) {
  const own = trials.filter(({ task }) => task === trial.task).sort((a, b) => a.number - b.number);
  const near = state.near ?? trial.number;
  return siblings(own.slice(0, SIBLINGS), trial, (each) => ({ ...state, ...keysOf(each), near }));
}

async function openTrial(item, state) {
  const named = { task: state.task, number: state.trial ?? "0" };
  const held = item ?? trials.find((trial) => nameOf(trial) === nameOf(named));
  const story = await told(0, held ?? named);
  if (story) return { title: nameOf(story.trial), parts: [othersOf(story.trial, state), ...account(story)].filter(Boolean) };
  const why = served || isWhole
    ? "The run has no record of this trial."
    : "This file does not hold this trial. evalpact view shows every one.";
  return { title: nameOf(named), parts: [make("p", "", why)] };
}

if (trials.length) {
  new List({
    matching,
    layout: (items, state) => state.view === "grid" ? asGrid(items) : asTable(items),
    keys: keysOf,
    open: openTrial,
    tally,
    wider,
  });
}
