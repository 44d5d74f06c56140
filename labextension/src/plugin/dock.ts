/** A panel over the foot of a notebook, for the runs that no output shows. It changes nothing in the file. */

import type { RunState } from "../announcements";

interface Entry {
  node: HTMLElement;
  close: HTMLButtonElement;
  erase: () => void;
  wasUsed?: boolean;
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
    heading.append("No cell in this tab shows this run.", close);
    const entry: Entry = { node, close, erase: draw(node) };
    node.addEventListener("focusin", () => (entry.wasUsed = true));
    this.entries.set(view, entry);
  }

  /** Take away a run that has ended. If the person has used it here, it stays until they close it. */
  finish(view: string): void {
    const entry = this.entries.get(view);
    if (entry?.wasUsed) entry.close.hidden = false;
    else this.remove(view);
  }

  remove(view: string): void {
    this.entries.get(view)?.erase();
    this.entries.get(view)?.node.remove();
    this.entries.delete(view);
  }
}
