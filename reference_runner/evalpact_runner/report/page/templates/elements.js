"use strict";
// Making elements. Text only ever enters as text nodes.

const WIDEST_COLUMN = 72;
const WIDEST_NAME = 44;
const FOLD_LINES = 14;
const FOLD_CHARACTERS = 1400;
// A control character, or one that reorders the text around it, is spelled out.
const HIDDEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${counted(number)} ${noun}${number === 1 ? "" : "s"}`;
const naturally = new Intl.Collator("en", { numeric: true }).compare;
const spelled = (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
const printable = (child) => typeof child === "string" ? child.replace(HIDDEN, spelled) : child;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean).map(printable));
  return element;
}

function link(state, className, ...children) {
  const element = make("a", className, ...children);
  element.href = hashOf(state);
  return element;
}

// A column is { title, className, cell }. The first names its row, and is kept whole.
// The others share the rest by their longest texts.
function table(columns, items) {
  const head = columns.map(({ title }) => make("th", "", title));
  const rows = items.map((item) => make("tr", "", ...columns.map(({ title, className, cell }) => {
    const element = make("td", className, make("div", "", ...[cell(item)].flat()));
    element.dataset.title = printable(title);
    return element;
  })));
  const [names, ...widths] = head.map((title, n) => {
    const lengths = rows.map((row) => row.cells[n].textContent.length);
    return 8 + Math.min(WIDEST_COLUMN, Math.max(title.textContent.length, ...lengths));
  });
  const whole = widths.reduce((sum, width) => sum + width);
  const sizes = [`${Math.min(names + 4, WIDEST_NAME)}ch`, ...widths.map((width) => `${100 * width / whole}%`)];
  head.forEach((title, n) => title.style.setProperty("width", sizes[n]));
  const [top, body] = [make("thead", "", make("tr", "", ...head)), make("tbody", "", ...rows)];
  return make("table", "listed", top, body);
}

// A text in a cell. What does not fit shows under the pointer, and in the opened trial.
function line(text, className = "") {
  return text && Object.assign(make("bdi", className, text), { title: printable(text.slice(0, FOLD_CHARACTERS)) });
}

// A long text shows its first whole lines, and a button for the rest.
// A reply ends with its answer, so `keepsEnd` shows the last lines too.
function folded(text, lines = FOLD_LINES, keepsEnd = false) {
  const all = text.split("\n");
  const most = FOLD_CHARACTERS * lines / FOLD_LINES;
  if (all.length <= lines * 1.3 && text.length <= most * 1.3) return make("pre", "", text);
  const [count, room] = keepsEnd ? [Math.ceil(lines / 2), most / 2] : [lines, most];
  let start = all.slice(0, count).join("\n");
  if (start.length > room) {
    const end = start.lastIndexOf("\n", room);
    start = end > 0 ? start.slice(0, end) : `${start.slice(0, room)}…`;
  }
  if (keepsEnd) start += `\n[…]\n${text.trimEnd().split("\n").slice(-count).join("\n").slice(-room)}`;
  const more = `Show all ${all.length > 1 ? plural(all.length, "line") : plural(text.length, "character")}`;
  const [shown, button] = [make("pre", "", start), make("button", "link small", more)];
  button.ariaExpanded = "false";
  button.onclick = () => {
    const isWhole = button.ariaExpanded === "false";
    button.ariaExpanded = String(isWhole);
    button.textContent = isWhole ? "Show less" : more;
    shown.textContent = printable(isWhole ? text : start);
    if (!isWhole) button.scrollIntoView({ block: "nearest" });
  };
  return make("div", "fold", button, shown);
}

// A disabled button would lose the focus.
function enable(button, isEnabled) {
  button.ariaDisabled = String(!isEnabled);
}
