/** What the person types to a running turn. It outlasts the views, which are made anew after each step. */

import type { Batch, Store } from "./store";

const PANEL = `
  <p role="alert"></p>
  <div class="ac-message">
    <textarea rows="3" aria-label="Unsent message"></textarea>
    <button type="button">Close</button>
  </div>`;
const TOO_LATE = "The turn ended before this was sent. Copy it into your next prompt.";

export class Draft {
  private text = "";
  private isOver = false;
  private readonly boxes = new Set<HTMLTextAreaElement>();
  /** The messages that the kernel has not yet accepted, by id. */
  private readonly unconfirmed = new Map<string, string>();
  /** The box that has the focus, or had it when it left the page. */
  private active: HTMLTextAreaElement | null = null;
  private panel: HTMLElement | null = null;
  private readonly observer = new MutationObserver(() => {
    this.keepFocus();
  });

  constructor(private readonly store: Store) {
    store.listeners.add(this.onBatch);
  }

  /** Show the text in a view's box. Returns what ends that. */
  show(box: HTMLTextAreaElement): () => void {
    this.connect(box);
    this.boxes.add(box);
    return () => this.boxes.delete(box);
  }

  send(): void {
    if (this.isOver || !this.text.trim()) return;
    const id = Math.random().toString(36).slice(2);
    this.unconfirmed.set(id, this.text);
    this.store.send({ type: "message", id, text: this.text });
    this.write("");
  }

  /** Give back whatever the run has not accepted. */
  end(): void {
    if (this.isOver) return;
    this.isOver = true;
    for (const id of [...this.unconfirmed.keys()].reverse()) this.takeBack(id);
    if (this.text.trim()) {
      const box = this.openPanel(TOO_LATE);
      if (this.active) this.moveFocus(box);
    } else {
      this.closePanel();
    }
    this.observer.disconnect();
  }

  private readonly onBatch = ({ receipts, elapsed }: Batch): void => {
    for (const [id, accepted] of Object.entries(receipts)) {
      if (accepted) this.unconfirmed.delete(id);
      else this.takeBack(id);
    }
    if (elapsed === null) this.end();
    else this.isOver = false; // A replay that did not hold is followed by a turn.
  };

  private takeBack(id: string): void {
    const text = this.unconfirmed.get(id);
    if (this.unconfirmed.delete(id)) this.write([text, this.text].filter(Boolean).join("\n"));
  }

  private write(text: string): void {
    this.text = text;
    for (const box of [...this.boxes, this.panel?.querySelector("textarea")]) {
      if (box && box.value !== text) box.value = text;
    }
  }

  private connect(box: HTMLTextAreaElement): void {
    box.value = this.text;
    box.addEventListener("input", () => {
      this.write(box.value);
    });
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || this.isOver) return;
      event.preventDefault();
      this.send();
    });
    box.addEventListener("focus", () => {
      this.active = box;
      if (!this.isOver) this.observer.observe(document.body, { childList: true, subtree: true });
    });
    box.addEventListener("blur", () => {
      // Later, because a box that is being removed is still in the page now.
      queueMicrotask(() => {
        if (this.active !== box || !box.isConnected || document.activeElement === box) return;
        this.active = null;
        this.observer.disconnect();
        if (!this.isOver) this.closePanel();
      });
    });
  }

  /** Let typing go on when its view is replaced: in the next view, and until then in the panel. */
  private keepFocus(): void {
    if (!this.active || (this.active.isConnected && this.boxes.has(this.active))) return;
    const next = [...this.boxes].find((box) => box.offsetParent);
    this.moveFocus(next ?? this.openPanel(""));
    if (next) this.closePanel();
  }

  private moveFocus(box: HTMLTextAreaElement): void {
    if (!this.active || this.active === box) return;
    box.setSelectionRange(this.active.selectionStart, this.active.selectionEnd);
    this.active = box;
    box.focus({ preventScroll: true });
  }

  /** Show the text over the page, since its place in the output is gone. */
  private openPanel(notice: string): HTMLTextAreaElement {
    const isNew = !this.panel;
    const panel = (this.panel ??= Object.assign(document.createElement("aside"), { innerHTML: PANEL }));
    const [alert, box, close] = [...panel.querySelectorAll("p, textarea, button")] as [
      HTMLElement,
      HTMLTextAreaElement,
      HTMLElement,
    ];
    if (isNew) {
      panel.className = "agentcell-live agentcell-unsent";
      panel.dataset.lmSuppressShortcuts = "true";
      close.addEventListener("click", () => {
        this.active = null;
        this.closePanel();
      });
      this.connect(box);
      document.body.append(panel);
    }
    if (notice) alert.textContent = notice;
    return box;
  }

  private closePanel(): void {
    this.panel?.remove();
    this.panel = null;
  }
}
