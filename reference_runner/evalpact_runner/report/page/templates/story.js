// One trial: its outcome, why it ended so, and its transcript.

const SIGNS = { passed: "✓", failed: "✕", unscored: "?", unsupported: "–", pending: "" };
const LETTERED = ["route", "scaffold", "budget"];
const ANSWERS = ["read", "gold"];
const REPLIES = ["assistant", "answer", "read"];
const REASONS = ["ruling", "fault", "diagnosis"];

const data = JSON.parse(byId("data").textContent);
let embedded = null; // Parsed when the first trial is opened, so that the page opens quickly.

function trialOf([number, ...places], values) {
  const [task, kind, credit, answer, gold, detail, tags, question] = places.map((place) => values[place]);
  return { task, number, ...kind, credit, answer, gold, detail, tags, question };
}

const entryOf = ([kind, title, text, step, calls]) => ({ kind, title, text, step, calls });
const nameOf = (trial) => `${trial.task} #${trial.number}`;
const wordsOf = (t) => [nameOf(t), t.question, t.cause, t.answer, t.gold, t.detail, ...t.tags].join("\n").toLowerCase();

// Gives { trial, entries }. The entries are null if the page leaves them out.
async function told(run, trial) {
  if (served) {
    const path = (data.reports?.[run] ?? byId("main").dataset.path) + "trial";
    const found = await ask(path, { task: trial.task, trial: trial.number });
    return found && { trial: trialOf(found.rows[0], found.values), entries: found.entries.map(entryOf) };
  }
  embedded ??= JSON.parse(byId("stories").textContent);
  const { values } = embedded;
  const places = values[embedded.told[`${run} ${trial.number} ${trial.task}`]];
  return trial.outcome && { trial, entries: places?.map((place) => entryOf(values[place])) ?? null };
}

const isLettered = (trial) => trial.outcome === "failed" && LETTERED.includes(trial.component);
const signOf = (trial) => isLettered(trial) ? trial.component[0].toUpperCase() : SIGNS[trial.outcome];

function square(trial) {
  const element = make("span", `cell ${trial.outcome}`, signOf(trial));
  element.role = "img";
  element.title = element.ariaLabel = trial.outcome;
  return element;
}

// The squares of a task's trials. `addressOf` gives the address that opens one.
function siblings(own, trial, addressOf) {
  const cells = own.map((each) => {
    const cell = link(addressOf(each), `cell ${each.outcome}`, signOf(each));
    cell.title = cell.ariaLabel = `Trial ${each.number}: ${each.cause ?? "passed"}`;
    cell.ariaCurrent = String(each.number === trial.number);
    return cell;
  });
  return own.length > 1 && make("p", "siblings small", make("span", "", "Trials of this task"), ...cells);
}

function verdict(trial) {
  const about = [trial.component && `component ${trial.component}`, trial.credit];
  return make(
    "p", "verdict", square(trial), make("b", "", trial.outcome), trial.cause && make("code", "", trial.cause),
    make("span", "soft", about.filter(Boolean).join(" · ")),
  );
}

function block({ kind, title, text }, lines) {
  const nothing = REPLIES.includes(kind) && make("p", "soft", "(nothing)");
  const [heading, body] = [make("h4", "", title), text ? folded(text, lines, REPLIES.includes(kind) || kind === "user") : nothing];
  const element = make("div", "entry", heading, body);
  if (title.length > 300) heading.replaceWith(make("h4", "", title.split(" ")[0]), folded(title, 3));
  element.dataset.kind = kind;
  return element;
}

const ofKinds = (entries, kinds) => entries.filter((entry) => kinds.includes(entry.kind));
const spoken = (entries) => (entries ?? []).filter((entry) => entry.step !== null);
const isAfterword = ({ kind, step }) => step === null && ![...ANSWERS, ...REASONS].includes(kind);

// With its story left out, a trial still has what its row says.
function reasonsOf({ trial, entries }) {
  return entries ?? [
    trial.answer !== null && { kind: "read", title: "Read as the answer", text: trial.answer },
    trial.gold && { kind: "gold", title: "Gold", text: trial.gold },
    trial.detail && { kind: "fault", title: "What happened", text: trial.detail },
  ].filter(Boolean);
}

function whyNoTranscript(entries) {
  return make("p", "small", entries || !byId("main").dataset.traced
    ? "The bundle holds no transcript of this trial."
    : "This file leaves out the transcript, to stay small. evalpact view shows every one.");
}

function* account(story) {
  const { trial, entries } = story;
  const [reasons, transcript] = [reasonsOf(story), spoken(entries)];
  const answers = ofKinds(reasons, ANSWERS).map((entry) => block(entry, 5));
  yield make(
    "section", "why", verdict(trial), trial.advice && make("p", "small", trial.advice),
    ...ofKinds(reasons, REASONS).map((entry) => block(entry)),
    answers.length && make("div", "pair", ...answers),
  );
  yield make("h3", "", "Transcript");
  if (!transcript.length) yield whyNoTranscript(entries);
  yield* transcript.map((entry) => block(entry, entry.kind === "system" ? 4 : FOLD_LINES));
  const rest = (entries ?? []).filter(isAfterword);
  if (trial.tags.length) rest.push({ kind: "fact", title: "Tags", text: trial.tags.join(", ") });
  if (rest.length) yield make("div", "afterword", ...rest.map((entry) => block(entry)));
}
