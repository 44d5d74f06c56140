/** A panel over the foot of a notebook, for the runs that no output shows. It changes nothing in the file. */

import type { RunState } from "../announcements";

interface Entry {
  node: HTMLElement;
  close: HTMLButtonElement;
  erase: () => void;
}

export class Dock {
  private readonly node = document.createElement("aside");
  private readonly entries = new Map<string, Entry>();

  constructor(parent: HTMLElement) {
    this.node.className = "agentcell-dock";
    this.node.setAttribute("aria-label", "Runs with no cell");
    this.node.dataset.lmSuppressShortcuts = "true";
    parent.append(this.node);
  }

  add(view: string, draw: RunState["draw"]): void {
    if (this.entries.has(view)) return;
    const node = this.node.appendChild(document.createElement("div"));
    const heading = node.appendChild(document.createElement("p"));
    const close = Object.assign(document.createElement("button"), { textContent: "Close", hidden: true });
    close.addEventListener("click", () => {
      this.remove(view);
    });
    heading.append("No cell shows this run any more.", close);
    this.entries.set(view, { node, close, erase: draw(node) });
  }

  /** Let the person close a run that has ended. Until then its answer stays to be read. */
  finish(view: string): void {
    const entry = this.entries.get(view);
    if (entry) entry.close.hidden = false;
  }

  remove(view: string): void {
    this.entries.get(view)?.erase();
    this.entries.get(view)?.node.remove();
    this.entries.delete(view);
  }
}
