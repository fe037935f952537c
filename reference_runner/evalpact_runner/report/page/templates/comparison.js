// The tasks that flipped, and two trials side by side.

const FLIPS_AT_ONCE = 50;
const RESULTS = ["call", "own", "error", "files"];
const WORDS = ["system", "assistant", "user", "answer"];
const SIDE_KEYS = ["left", "right"];
const DIFFERENCES = { calls: "the calls differ", results: "the results differ", words: "only the words differ" };

function sideOf([run, mean, row, others]) {
  const trial = trialOf(row, data.values);
  const bare = { task: trial.task, tags: trial.tags, answer: null };
  const own = others.map(([number, kind]) => number === trial.number ? trial : { ...bare, number, ...data.values[kind] });
  return { run, mean, own, name: data.names[run], ...trial };
}

const flips = data.flips.map(([pair, change, packed]) => {
  const sides = packed.map(sideOf);
  return { pair, change, sides, task: sides[1].task, failed: sides[change === "lost" ? 1 : 0] };
}).sort((a, b) => (a.change === "gained") - (b.change === "gained") || naturally(a.task, b.task));
const usualPair = flips.reduce((least, flip) => Math.min(least, flip.pair), Infinity);

const pairKey = (flip) => flip.pair === usualPair ? "" : String(flip.pair);
const isOfPair = (flip, { pair }) => flip.pair === Number(pair ?? usualPair);
const CHOICES = {
  change: (flip) => [flip.change],
  cause: (flip) => [flip.failed.cause],
  tag: (flip) => [...new Set(flip.sides.flatMap((side) => side.tags))],
};

function inAnyPair(state) {
  const chosen = Object.keys(CHOICES).filter((key) => state[key]);
  return flips.filter((flip) => chosen.every((key) => CHOICES[key](flip).includes(state[key]))
    && (!state.q || hasWords(flip.words ??= flip.sides.map(wordsOf).join("\n"), state.q)));
}

const filtered = (state) => inAnyPair(state).filter((flip) => isOfPair(flip, state));

async function matching(state) {
  const items = filtered(state);
  return { items, total: items.length };
}

function tally(name, state) {
  return name === "pair" ? tallied(inAnyPair(state), pairKey) : tallied(filtered({ ...state, [name]: "" }), CHOICES[name]);
}

function wider(state) {
  const [flip] = inAnyPair(state);
  return flip && { state: { ...state, pair: pairKey(flip) }, label: `see ${flip.sides.map((side) => side.name).join(" → ")}` };
}

// A cause or a tag that this pair lacks leads to a pair that has it.
const chosen = (name, state) => ["cause", "tag"].includes(name) && !filtered(state).length ? wider(state)?.state : state;

function sideCell(side) {
  return [
    square(side),
    line(side.answer, "said"),
    side.cause ? make("code", side.answer ? "soft" : "", side.cause) : !side.answer && make("span", "soft", "passed"),
    side.mean > 0 && side.mean < 1 && make("span", "credit", `mean ${side.mean.toFixed(2)}`),
    side.answer === null && line(side.detail, "soft"),
  ];
}

function layout(items) {
  const name = ({ task, change }, here) => [make("span", `change ${change}`, change), link({ ...here, task }, "", line(task))];
  const goldOf = ({ failed, sides }) => failed.gold || sides[0].gold || sides[1].gold;
  const questionOf = ({ sides }) => sides[1].question || sides[0].question;
  const columns = (here) => [
    { title: "Task", className: "name", cell: (flip) => name(flip, here) },
    items.some(questionOf) && { title: "Question", className: "question", cell: (flip) => line(questionOf(flip)) },
    ...items[0].sides.map((side, n) => ({ title: side.name, className: "", cell: (flip) => sideCell(flip.sides[n]) })),
    items.some(goldOf) && { title: "Gold", className: "text", cell: (flip) => line(goldOf(flip)) },
  ].filter(Boolean);
  return {
    groups: items.map((flip) => ({ items: [flip] })),
    size: FLIPS_AT_ONCE,
    noun: "task",
    draw: (groups, here) => [table(columns(here), groups.flatMap((group) => group.items))],
  };
}

// The gravest way in which a step's sides differ. Reasoning and waits vary by chance, and are not compared.
function differenceOf(sides) {
  const gists = {
    calls: (entries) => entries.map((entry) => entry.calls).filter(Boolean),
    results: (entries) => ofKinds(entries, RESULTS).map((entry) => [entry.kind, entry.text]),
    words: (entries) => ofKinds(entries, WORDS).map(wordsIn),
  };
  return Object.keys(gists).find((key) => JSON.stringify(gists[key](sides[0])) !== JSON.stringify(gists[key](sides[1])));
}

// A reply's calls follow its words, and are compared as they were parsed.
const wordsIn = ({ text, calls }) => calls ? text.split(/^→ /m)[0] : text;

function stepsOf(stories) {
  const steps = [];
  stories.forEach(({ entries }, side) => {
    for (const entry of spoken(entries)) (steps[entry.step] ??= { step: entry.step, sides: [[], []] }).sides[side].push(entry);
  });
  return steps.filter(Boolean).map(({ step, sides }) => (
    { step, sides, difference: differenceOf(sides), hasGap: ofKinds(sides.flat(), ["gap"]).length > 0 }
  ));
}

// Where the calls first differ. With the same calls, where the results do, and else the last words that do.
function partingOf(steps) {
  const places = [
    steps.findIndex((step) => step.difference === "calls" || step.hasGap),
    steps.findIndex((step) => step.difference === "results"),
    steps.findLastIndex((step) => step.difference),
  ];
  return places.find((place) => place >= 0) ?? steps.length;
}

function beside(names, sides) {
  return make("div", "beside", ...sides.map((parts, n) => make(
    "div", "", make("p", "whose", names[n]), ...parts.length ? parts : [make("p", "small", "Nothing here.")],
  )));
}

function* transcripts(names, stories) {
  const entriesOf = ({ sides, difference, hasGap }, lines) => difference || hasGap
    ? [beside(names, sides.map((entries) => entries.map((entry) => block(entry, lines))))]
    : sides[0].map((entry) => block(entry, lines));
  const marked = (step, title = `Step ${step.step}: ${DIFFERENCES[step.difference] ?? "alike"}`) => make(
    "div", step.difference ? `step differs ${step.difference}` : "step", make("h3", "", title), ...entriesOf(step),
  );
  const steps = stepsOf(stories);
  const opening = steps[0].step === 0 ? steps.shift() : null;
  const at = partingOf(steps);
  const [before, parting, after] = [steps.slice(0, at), steps[at], steps.slice(at + 1)];
  if (opening?.difference) yield make("h3", "", "The prompts differ");
  if (opening) yield* entriesOf(opening, 4);
  if (before.length) {
    const { length } = before.filter((step) => step.difference);
    const how = length ? `with the same calls, and other words or results in ${counted(length)}` : "alike in both";
    const summary = make("summary", "", `${plural(before.length, "step")} ${how}`);
    yield Object.assign(make("details", "", summary, ...before.map((step) => marked(step))), { open: !parting });
  }
  if (!parting) return yield make("h3", "parting", "The transcripts are alike, so they part only in the grading");
  const where = parting.hasGap ? "Their calls are alike until a passage that this file leaves out, at" : "They part at";
  const element = marked(parting, `${where} step ${parting.step}${parting.difference === "calls" ? `: ${DIFFERENCES.calls}` : ""}`);
  element.classList.add("parting");
  yield element;
  yield* after.map((step) => marked(step));
}

function reportLink(run, trial) {
  const path = data.reports[run];
  const anchor = make("a", "small", "Open in the run’s report");
  anchor.href = path + hashOf({ task: trial.task, trial: trial.number, via: "comparison" });
  return path && make("p", "", anchor);
}

async function openFlip(item, state) {
  const flip = item ?? flips.find((each) => each.task === state.task && isOfPair(each, state));
  if (!flip) return { title: state.task, parts: [make("p", "", "This task did not flip between these runs.")] };
  const shown = flip.sides.map((side, n) => side.own.find((each) => String(each.number) === state[SIDE_KEYS[n]]) ?? side);
  const stories = await Promise.all(flip.sides.map((side, n) => told(side.run, shown[n])));
  const names = flip.sides.map((side, n) => `${side.name}, trial ${shown[n].number}`);
  const reasons = (story) => ofKinds(reasonsOf(story), [...REASONS, ...ANSWERS]).map((entry) => block(entry, 4));
  const why = beside(names, stories.map((story, n) => [
    siblings(flip.sides[n].own, story.trial, (each) => ({ ...state, [SIDE_KEYS[n]]: each.number })),
    verdict(story.trial),
    ...reasons(story),
    reportLink(flip.sides[n].run, story.trial),
  ]));
  const alone = ({ entries }) => spoken(entries).length ? spoken(entries).map((e) => block(e)) : [whyNoTranscript(entries)];
  const areBoth = stories.every(({ entries }) => spoken(entries).length);
  return {
    title: `${flip.task}: ${flip.change}`,
    parts: [make("section", "why", why), ...areBoth ? transcripts(names, stories) : [beside(names, stories.map(alone))]],
  };
}

if (flips.length) new List({ matching, layout, keys: ({ task }) => ({ task }), open: openFlip, tally, wider, chosen });
