/** The end that a page gives a run by itself, when the kernel has ended first. */

import type { Batch } from "./store";

/** The kernel's HTML for that case, sent ahead. */
export type Farewell = Record<"frame" | "state" | "note" | "cardStyle", string>;

const NOT_IN_THE_BODY = ["facts", "grants", "state", "footer", "queued", "outbox"];

/** A batch that shows the run as stopped, with all that it had so far, and that holds its saved output. */
export function lastBatch(blocks: ReadonlyMap<string, string>, farewell: Farewell): Batch {
  const header = { facts: blocks.get("facts") ?? "", state: farewell.state };
  const body = parse([...blocks].map(([key, html]) => (NOT_IN_THE_BODY.includes(key) ? "" : html)).join(""));
  for (const card of body.querySelectorAll(".ac-card")) {
    card.querySelector(".ac-controls")?.replaceWith("Not answered");
    card.querySelector(".ac-card-title span")?.remove();
    card.removeAttribute("class");
    card.setAttribute("style", farewell.cardStyle);
  }
  body.insertAdjacentHTML("beforeend", farewell.note);

  const frame = parse(farewell.frame);
  frame.querySelector("slot[name=header]")?.replaceWith(...parse(header.facts + header.state).childNodes);
  frame.querySelector("slot[name=body]")?.replaceWith(body.cloneNode(true));
  const text = ["Stopped", ...[...body.children].map((part) => part.textContent)].join("\n\n");
  return {
    number: 0,
    whole: true,
    patches: Object.entries({ ...header, body: body.innerHTML }).map(([key, html]) => ({ key, keep: 0, html })),
    actions: [],
    elapsed: null,
    waiting: false,
    takesMessages: false,
    receipts: {},
    saved: { data: { "text/html": frame.innerHTML, "text/plain": text }, metadata: {} },
  };
}

function parse(html: string): HTMLElement {
  return Object.assign(document.createElement("div"), { innerHTML: html });
}
