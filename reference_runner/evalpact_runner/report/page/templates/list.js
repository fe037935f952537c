// A list that is filtered and paged by the address, and the panel that opens one of its items.
//
// `kind` says what is listed:
//   matching(state)       the promise of { items, total }
//   layout(items, state)  { groups, size, noun, draw }: a page draws `size` groups of items
//   keys(item)            what names the item in an address
//   open(item, state)     the promise of { title, parts }; `item` is missing if it is not listed
//   tally(name, state)    how many items each choice of a filter would list, or null if unknown
//   chosen(name, state)   optional: the state to go to, once that filter has been set
//   wider(state)          for an empty list: { state, label } of one that is not, if there is one

// `near` is the listed trial from which an unlisted one was opened. `left` and `right` choose
// the trials of a comparison, and `via` says that the reader came from one.
const OPENING_KEYS = ["task", "trial", "near", "left", "right", "via"];
const STEPS = { ArrowLeft: -1, ArrowRight: 1, k: -1, j: 1 };

const without = (state, keys) => Object.fromEntries(Object.entries(state).filter(([k]) => !keys.includes(k)));
const closed = (state) => without(state, OPENING_KEYS);
const filterOf = (state) => without(closed(state), ["page"]);
const hasWords = (words, query = "") => query.toLowerCase().split(/\s+/).every((word) => words.includes(word));

function tallied(items, valuesOf) {
  const counts = new Map();
  for (const value of items.flatMap(valuesOf)) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

class List {
  constructor(kind) {
    this.kind = kind;
    this.panel = document.querySelector("dialog");
    this.controls = [...document.querySelectorAll(".controls [name]")];
    this.turn = 0; // An answer that comes after the reader has moved on is dropped.
    this.listenToControls();
    this.listenToPanel();
    document.addEventListener("click", (event) => this.follow(event));
    addEventListener("popstate", () => this.show());
    addEventListener("pageshow", () => this.showControls(addressed()));
    const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
    this.show().then(() => isFresh && location.hash.includes("=") && byId("list").scrollIntoView());
  }

  async show() {
    const [state, turn] = [addressed(), ++this.turn];
    this.showControls(state);
    try {
      if (hashOf(filterOf(state)) !== this.filter) {
        const found = await this.kind.matching(state);
        if (turn !== this.turn) return;
        this.arrange(found, state);
      }
      this.at = this.items.findIndex((item) => this.isNamed(item, state));
      this.place = this.at < 0 ? this.nearest(state) : this.at;
      this.showPage(state);
      const opened = "task" in state && await this.kind.open(this.items[this.at], state);
      if (turn !== this.turn) return;
      if (opened) this.showPanel(opened);
      else this.hidePanel();
    } catch (error) {
      if ("task" in state) this.showPanel({ title: state.task, parts: [make("pre", "", error.message)] });
      else byId("shown").textContent = error.message;
      if (!served) throw error;
    }
  }

  isNamed(item, state) {
    return Object.entries(this.kind.keys(item)).every(([key, value]) => String(value) === { trial: "0", ...state }[key]);
  }

  // A trial that the filter leaves out keeps the place of one of its task.
  nearest(state) {
    const from = this.items.findIndex((item) => this.isNamed(item, { ...state, trial: state.near }));
    return from < 0 ? this.items.findIndex((item) => item.task === state.task) : from;
  }

  arrange({ items, total }, state) {
    this.layout = this.kind.layout(items, state);
    this.items = this.layout.groups.flatMap((group) => group.items);
    [this.total, this.filter, this.page] = [total, hashOf(filterOf(state)), null];
    this.showCounts(filterOf(state));
  }

  // Each choice counts what it would list beside the other filters.
  showCounts(state) {
    const wider = !this.total && this.kind.wider(state);
    byId("matching").replaceChildren(`${counted(this.total)} matching`, ...wider ? [" · ", link(wider.state, "", wider.label)] : []);
    for (const control of this.controls.filter((each) => each.options && each.name !== "view")) {
      const counts = this.kind.tally(control.name, state);
      for (const option of control.options) {
        const label = option.dataset.label ??= option.text;
        const isCounted = counts && (option.value || counts.has(""));
        option.text = isCounted ? `${label} (${counted(counts.get(option.value) ?? 0)})` : label;
      }
    }
  }

  showControls(state) {
    for (const control of this.controls) {
      const value = state[control.name] ?? "";
      if (control.options && ![...control.options].some((option) => option.value === value)) {
        control.append(new Option(printable(value), value));
      }
      if (control.value !== value) control.value = value;
      control.classList.toggle("set", value !== "");
      if (value) control.hidden = false;
    }
    byId("clear").hidden = hashOf(filterOf(state)) === "#";
  }

  // The list keeps up with the panel, so that closing it finds the reader's place.
  showPage(state) {
    const { groups, size, noun, draw } = this.layout;
    const last = Math.max(1, Math.ceil(groups.length / size));
    const holder = groups.findIndex((group) => group.items.includes(this.items[this.place]));
    const asked = holder < 0 ? parseInt(state.page) || 1 : Math.floor(holder / size) + 1;
    const page = Math.min(Math.max(asked, 1), last);
    if (page === this.page) return;
    this.page = page;
    const [start, end] = [(page - 1) * size, Math.min(page * size, groups.length)];
    byId("rows").replaceChildren(...groups.length ? draw(groups.slice(start, end), this.here()) : []);
    const range = last > 1 ? `${counted(start + 1)}–${counted(end)} of ` : "";
    const beyond = this.total > this.items.length ? `. ${counted(this.total)} match: narrow it for the rest` : "";
    byId("shown").textContent = groups.length ? range + plural(groups.length, noun) + beyond : `No ${noun} matches.`;
    byId("pager").hidden = last === 1;
    enable(byId("earlier"), page > 1);
    enable(byId("later"), page < last);
  }

  // The address of the list as it stands.
  here(page = this.page) {
    return { ...filterOf(addressed()), page: page > 1 ? page : null };
  }

  showPanel({ title, parts }) {
    if (!this.panel.open) this.opener = document.activeElement;
    this.last = this.items?.[this.place];
    byId("trial-title").textContent = printable(title);
    byId("trial").replaceChildren(...parts);
    const place = this.last && `${this.at < 0 ? "beside " : ""}${counted(this.place + 1)} of ${counted(this.items.length)}`;
    byId("place").textContent = place || "not in the list";
    byId("back").hidden = !addressed().via || history.length < 2;
    enable(byId("previous"), this.neighbour(-1));
    enable(byId("next"), this.neighbour(1));
    const keepsFocus = this.panel.open && this.panel.contains(document.activeElement);
    if (!this.panel.open) this.panel.showModal();
    this.panel.scrollTop = 0;
    if (!keepsFocus) byId("trial-title").focus();
    const isChosen = ["left", "right"].some((key) => key in addressed());
    if (!isChosen) this.panel.querySelector(".parting")?.scrollIntoView({ block: "nearest" });
  }

  hidePanel() {
    if (!this.opener) return;
    this.panel.close();
    const isLast = (element) => this.last && this.isNamed(this.last, addressed(element.hash));
    const isOutside = this.opener.matches("a") && this.opener.isConnected && !byId("rows").contains(this.opener);
    const row = [...byId("rows").querySelectorAll("a")].find(isLast);
    (isOutside ? this.opener : row ?? byId("list-title")).focus();
    this.opener = null;
  }

  neighbour(step) {
    return this.place < 0 ? undefined : this.items?.[this.place + step];
  }

  // An open panel is one place in the history, so that Back returns to the list.
  step(step) {
    const item = this.neighbour(step);
    if (item) go({ ...this.here(), ...this.kind.keys(item), via: addressed().via }, { replace: true });
  }

  // A click on a row is one on its link. With a key held, a link is left to the browser.
  follow(event) {
    const row = getSelection().isCollapsed && event.target.closest(".listed tbody tr");
    const anchor = event.target.closest("a[href^='#']") ?? (row && row.querySelector("a"));
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const state = addressed(anchor.hash);
    anchor.focus({ preventScroll: true });
    go(state, { replace: this.panel.contains(anchor) });
    if (!("task" in state)) {
      byId("list-title").focus({ preventScroll: true });
      byId("list").scrollIntoView();
    }
  }

  listenToControls() {
    for (const control of this.controls) {
      control.oninput = () => {
        // A search is one place in the history, however many keys it took.
        const replace = control.type === "search" && this.typed === location.hash;
        const state = addressed(hashOf({ ...filterOf(addressed()), [control.name]: control.value }));
        go(this.kind.chosen?.(control.name, state) ?? state, { replace });
        this.typed = control.type === "search" ? location.hash : null;
      };
    }
    for (const [id, step] of [["earlier", -1], ["later", 1]]) {
      byId(id).onclick = () => {
        if (byId(id).ariaDisabled !== "false") return;
        go(this.here(this.page + step));
        byId("list-title").focus({ preventScroll: true });
        byId("list").scrollIntoView();
      };
    }
  }

  listenToPanel() {
    const close = () => go(this.here());
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
    byId("back").onclick = () => history.back();
    byId("close").onclick = close;
    this.panel.onclose = () => !this.panel.open && "task" in addressed() && this.opener && close();
    this.panel.onmousedown = (event) => {
      if (event.target !== this.panel || event.offsetX >= 0) return;
      event.preventDefault(); // The press would take the focus from where it returns to.
      close();
    };
    document.onkeydown = (event) => {
      if (!this.panel.open || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
      if (event.key === "Escape") {
        event.preventDefault();
        close();
      } else if (event.key in STEPS) this.step(STEPS[event.key]);
    };
  }
}
