// All that the reader has chosen is in the address, after the "#". The page is drawn from it alone.

const addressed = (hash = location.hash) => Object.fromEntries(
  [...new URLSearchParams(hash.slice(1))].filter(([, value]) => value),
);

function hashOf(state) {
  const given = Object.entries(state).filter(([, value]) => (value ?? "") !== "");
  return `#${new URLSearchParams(given)}`;
}

function go(state, { replace = false } = {}) {
  if (hashOf(state) === hashOf(addressed())) return;
  history[replace ? "replaceState" : "pushState"](null, "", hashOf(state));
  dispatchEvent(new Event("popstate"));
}

// Under `evalpact view`, the page asks for what a file would hold.
const served = document.body.dataset.version !== undefined;

async function ask(path, query = {}) {
  const answer = await fetch(`${path}?${hashOf(query).slice(1)}`).catch(() => {
    throw new Error("evalpact view has stopped. Start it again, and reload.");
  });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

function watchForMore() {
  const { base } = document.querySelector("script[data-base]").dataset;
  const timer = setInterval(async () => {
    const version = await ask(`${base}version`).catch(() => null);
    if (version !== document.body.dataset.version) clearInterval(timer);
    byId("news").hidden = [null, document.body.dataset.version].includes(version);
  }, 2000);
  byId("reload").onclick = () => location.reload();
}

if (served) watchForMore();
