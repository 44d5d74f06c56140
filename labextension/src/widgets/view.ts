/** The view of a store. The kernel writes the HTML and escapes what is in it; this only places it. */

import type { Draft } from "./draft";
import type { Batch, Store } from "./store";

const FRAME = `
  <header>
    <div data-block="facts"></div>
    <div data-block="grants" class="ac-grants"></div>
    <span data-block="state" role="status"></span>
    <span class="ac-clock"></span>
    <button type="button" name="stop">Stop</button>
  </header>
  <div class="ac-body"></div>
  <div data-block="outbox" class="ac-outbox"></div>
  <div class="ac-message">
    <textarea rows="1" aria-label="Message to the agent" placeholder="Tell the agent something while it works"></textarea>
    <button type="button" name="message">Send message</button>
  </div>
  <footer data-block="footer"></footer>`;

const CHOSEN = "[aria-checked=true]";

export class RunView {
  readonly node = document.createElement("section");
  private readonly blocks = new Map<string, HTMLElement>();
  private readonly timer = setInterval(() => {
    this.tick();
  }, 500);

  private readonly leaveDraft: () => void;

  constructor(
    private readonly store: Store,
    private readonly draft: Draft,
  ) {
    this.node.innerHTML = FRAME;
    this.leaveDraft = draft.show(this.part(".ac-message textarea") as HTMLTextAreaElement);
    this.node.className = "agentcell agentcell-live mathjax_ignore tex2jax_ignore";
    this.node.setAttribute("aria-label", "Agent run");
    this.node.tabIndex = -1;
    this.node.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes Enter and Space for itself.
    this.node.addEventListener("click", this.onClick);
    this.node.addEventListener("keydown", this.onKey);
    store.listeners.add(this.onBatch);
    this.drawAll();
  }

  dispose(): void {
    clearInterval(this.timer);
    this.leaveDraft();
    this.store.listeners.delete(this.onBatch);
  }

  private readonly onBatch = (batch: Batch): void => {
    if (batch.whole) this.drawAll();
    else for (const { key } of batch.patches) this.draw(key);
    this.tick();
    for (const detail of batch.actions) {
      this.node.dispatchEvent(new CustomEvent("agentcell:action", { detail, bubbles: true }));
    }
  };

  private drawAll(): void {
    this.part(".ac-body").replaceChildren();
    this.blocks.clear();
    for (const part of this.node.querySelectorAll<HTMLElement>("[data-block]")) {
      part.replaceChildren();
      this.blocks.set(part.dataset.block ?? "", part);
    }
    for (const key of this.store.blocks.keys()) this.draw(key);
    this.tick();
  }

  private draw(key: string): void {
    let block = this.blocks.get(key);
    if (!block) {
      block = this.part(".ac-body").appendChild(document.createElement("div"));
      this.blocks.set(key, block);
    }
    const wasOpen = block.querySelector("details")?.open;
    const hadFocus = block.contains(document.activeElement);
    block.innerHTML = this.store.blocks.get(key) ?? "";
    const details = block.querySelector("details");
    if (details && wasOpen !== undefined) details.open = wasOpen;
    // Never onto a button: the next key press was not meant for a card that nobody has read.
    if (hadFocus) (block.querySelector("summary") ?? this.node).focus({ preventScroll: true });
  }

  private tick(): void {
    const { began } = this.store;
    const seconds = began === null ? 0 : Math.floor((performance.now() - began) / 1000);
    const minutes = seconds < 60 ? "" : `${String(Math.floor(seconds / 60))} min `;
    this.part(".ac-clock").textContent = `${minutes}${String(seconds % 60)} s`;
    this.part(".ac-clock").hidden = this.part("[name=stop]").hidden = began === null;
    this.part(".ac-message").hidden = !this.store.takesMessages;
  }

  private readonly onClick = ({ target }: MouseEvent): void => {
    const button = (target as Element).closest("button");
    if (button?.name === "stop") this.store.send({ type: "stop" });
    else if (button?.name === "message") this.draft.send();
    else if (button?.name === "withdraw") this.store.send({ type: "withdraw", grant: button.value });
    else if (button?.name === "toggle") button.setAttribute("aria-checked", String(!button.matches(CHOSEN)));
    else if (button) this.answer(button, button.name, button.value);
  };

  private readonly onKey = ({ key, target, isComposing }: KeyboardEvent): void => {
    if (key === "Enter" && !isComposing && target instanceof HTMLInputElement && target.value.trim()) {
      this.answer(target, target.dataset.enter ?? "", "");
    }
  };

  private answer(control: HTMLElement, action: string, label: string): void {
    const card = control.closest<HTMLElement>("[data-request]");
    const typed = card?.querySelector("input")?.value ?? "";
    const chosen = [...(card?.querySelectorAll<HTMLButtonElement>(CHOSEN) ?? [])].map(({ value }) => value);
    const several = JSON.stringify([...chosen, typed]);
    const text = { choose: label, several, always: card?.querySelector("select")?.value }[action] ?? typed;
    const request = card?.dataset.request;
    if (request) this.store.send({ type: "answer", request, action: action === "choose" ? "answer" : action, text });
  }

  private part(selector: string): HTMLElement {
    return this.node.querySelector<HTMLElement>(selector) ?? this.node;
  }
}
