"use strict";
// Runs first in each page that `evalpact view` serves.
{
  const { base } = document.currentScript.dataset;
  const root = `/${base.split("/")[1]}/`;

  const prompt = Object.assign(document.createElement("p"), { id: "stale", role: "alert" });
  prompt.style.cssText = "position: fixed; inset: 0 0 auto; z-index: 99; padding: 12px 16px;"
    + "background: var(--doubt); color: var(--paper); font-weight: 600; text-align: center";

  const watch = setInterval(async () => {
    const answer = await fetch(`${root}alive`).catch(() => null);
    if (answer?.ok) return prompt.remove();
    prompt.textContent = answer
      ? "evalpact view was started again, so this tab is out of date. Open the new address that it printed."
      : "evalpact view has stopped. Start it again, and open the new address that it prints.";
    document.body.append(prompt);
    if (answer) clearInterval(watch);
  }, 2000);
}
