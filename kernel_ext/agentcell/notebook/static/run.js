// src/announcements.ts
var EVENT = "agentcell:run";
function announce(detail) {
  return !window.dispatchEvent(new CustomEvent(EVENT, { detail, cancelable: true }));
}

// src/widgets/draft.ts
var PANEL = `
  <p role="alert"></p>
  <div class="ac-message">
    <textarea rows="3" aria-label="Unsent message"></textarea>
    <button type="button">Close</button>
  </div>`;
var TOO_LATE = "The turn ended before this was sent. Copy it into your next prompt.";
var Draft = class {
  constructor(store) {
    this.store = store;
    store.listeners.add(this.onBatch);
  }
  store;
  text = "";
  isOver = false;
  boxes = /* @__PURE__ */ new Set();
  /** The messages that the kernel has not yet accepted, by id. */
  unconfirmed = /* @__PURE__ */ new Map();
  /** The box that has the focus, or had it when it left the page. */
  active = null;
  panel = null;
  observer = new MutationObserver(() => {
    this.keepFocus();
  });
  /** Show the text in a view's box. Returns what ends that. */
  show(box) {
    this.connect(box);
    this.boxes.add(box);
    return () => this.boxes.delete(box);
  }
  send() {
    if (this.isOver || !this.text.trim()) return;
    const id = Math.random().toString(36).slice(2);
    this.unconfirmed.set(id, this.text);
    this.store.send({ type: "message", id, text: this.text });
    this.write("");
  }
  /** Give back whatever the run has not accepted. */
  end() {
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
  onBatch = ({ receipts, elapsed }) => {
    for (const [id, accepted] of Object.entries(receipts)) {
      if (accepted) this.unconfirmed.delete(id);
      else this.takeBack(id);
    }
    if (elapsed === null) this.end();
    else this.isOver = false;
  };
  takeBack(id) {
    const text = this.unconfirmed.get(id);
    if (this.unconfirmed.delete(id)) this.write([text, this.text].filter(Boolean).join("\n"));
  }
  write(text) {
    this.text = text;
    for (const box of [...this.boxes, this.panel?.querySelector("textarea")]) {
      if (box && box.value !== text) box.value = text;
    }
  }
  connect(box) {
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
      queueMicrotask(() => {
        if (this.active !== box || !box.isConnected || document.activeElement === box) return;
        this.active = null;
        this.observer.disconnect();
        if (!this.isOver) this.closePanel();
      });
    });
  }
  /** Let typing go on when its view is replaced: in the next view, and until then in the panel. */
  keepFocus() {
    if (!this.active || this.active.isConnected && this.boxes.has(this.active)) return;
    const next = [...this.boxes].find((box) => box.offsetParent);
    this.moveFocus(next ?? this.openPanel(""));
    if (next) this.closePanel();
  }
  moveFocus(box) {
    if (!this.active || this.active === box) return;
    box.setSelectionRange(this.active.selectionStart, this.active.selectionEnd);
    this.active = box;
    box.focus({ preventScroll: true });
  }
  /** Show the text over the page, since its place in the output is gone. */
  openPanel(notice) {
    const isNew = !this.panel;
    const panel = this.panel ??= Object.assign(document.createElement("aside"), { innerHTML: PANEL });
    const [alert, box, close] = [...panel.querySelectorAll("p, textarea, button")];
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
  closePanel() {
    this.panel?.remove();
    this.panel = null;
  }
};

// src/widgets/farewell.ts
var NOT_IN_THE_BODY = ["facts", "grants", "state", "footer", "queued", "outbox"];
function lastBatch(blocks, farewell) {
  const header = { facts: blocks.get("facts") ?? "", state: farewell.state };
  const body = parse([...blocks].map(([key, html]) => NOT_IN_THE_BODY.includes(key) ? "" : html).join(""));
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
    saved: { data: { "text/html": frame.innerHTML, "text/plain": text }, metadata: {} }
  };
}
function parse(html) {
  return Object.assign(document.createElement("div"), { innerHTML: html });
}

// src/widgets/store.ts
var Store = class {
  constructor(send) {
    this.send = send;
  }
  send;
  blocks = /* @__PURE__ */ new Map();
  listeners = /* @__PURE__ */ new Set();
  /** When the run began, on this page's clock. */
  began = null;
  takesMessages = false;
  expected = null;
  receive(batch) {
    if (batch.whole) {
      this.blocks.clear();
    } else if (batch.number !== this.expected) {
      if (this.expected !== null) this.send({ type: "resend" });
      this.expected = null;
      return;
    }
    this.expected = batch.number + 1;
    this.began = batch.elapsed === null ? null : performance.now() - batch.elapsed * 1e3;
    this.takesMessages = batch.takesMessages;
    for (const { key, keep, html } of batch.patches) {
      this.blocks.set(key, (this.blocks.get(key) ?? "").slice(0, keep) + html);
    }
    for (const listener of this.listeners) {
      try {
        listener(batch);
      } catch (error) {
        this.send({ type: "failed", error: String(error) });
      }
    }
  }
};

// src/widgets/view.ts
var FRAME = `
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
var CHOSEN = "[aria-checked=true]";
var RunView = class {
  constructor(store, draft) {
    this.store = store;
    this.draft = draft;
    this.node.innerHTML = FRAME;
    this.leaveDraft = draft.show(this.part(".ac-message textarea"));
    this.node.className = "agentcell agentcell-live mathjax_ignore tex2jax_ignore";
    this.node.setAttribute("aria-label", "Agent run");
    this.node.tabIndex = -1;
    this.node.dataset.lmSuppressShortcuts = "true";
    this.node.addEventListener("click", this.onClick);
    this.node.addEventListener("keydown", this.onKey);
    store.listeners.add(this.onBatch);
    this.drawAll();
  }
  store;
  draft;
  node = document.createElement("section");
  blocks = /* @__PURE__ */ new Map();
  timer = setInterval(() => {
    this.tick();
  }, 500);
  leaveDraft;
  dispose() {
    clearInterval(this.timer);
    this.leaveDraft();
    this.store.listeners.delete(this.onBatch);
  }
  onBatch = (batch) => {
    if (batch.whole) this.drawAll();
    else for (const { key } of batch.patches) this.draw(key);
    this.tick();
    for (const detail of batch.actions) {
      this.node.dispatchEvent(new CustomEvent("agentcell:action", { detail, bubbles: true }));
    }
  };
  drawAll() {
    this.part(".ac-body").replaceChildren();
    this.blocks.clear();
    for (const part of this.node.querySelectorAll("[data-block]")) {
      part.replaceChildren();
      this.blocks.set(part.dataset.block ?? "", part);
    }
    for (const key of this.store.blocks.keys()) this.draw(key);
    this.tick();
  }
  draw(key) {
    let block = this.blocks.get(key);
    if (!block) {
      block = this.part(".ac-body").appendChild(document.createElement("div"));
      this.blocks.set(key, block);
    }
    const wasOpen = block.querySelector("details")?.open;
    const hadFocus = block.contains(document.activeElement);
    block.innerHTML = this.store.blocks.get(key) ?? "";
    const details = block.querySelector("details");
    if (details && wasOpen !== void 0) details.open = wasOpen;
    if (hadFocus) (block.querySelector("summary") ?? this.node).focus({ preventScroll: true });
  }
  tick() {
    const { began } = this.store;
    const seconds = began === null ? 0 : Math.floor((performance.now() - began) / 1e3);
    const minutes = seconds < 60 ? "" : `${String(Math.floor(seconds / 60))} min `;
    this.part(".ac-clock").textContent = `${minutes}${String(seconds % 60)} s`;
    this.part(".ac-clock").hidden = this.part("[name=stop]").hidden = began === null;
    this.part(".ac-message").hidden = !this.store.takesMessages;
  }
  onClick = ({ target }) => {
    const button = target.closest("button");
    if (button?.name === "stop") this.store.send({ type: "stop" });
    else if (button?.name === "message") this.draft.send();
    else if (button?.name === "withdraw") this.store.send({ type: "withdraw", grant: button.value });
    else if (button?.name === "toggle") button.setAttribute("aria-checked", String(!button.matches(CHOSEN)));
    else if (button) this.answer(button, button.name, button.value);
  };
  onKey = ({ key, target, isComposing }) => {
    if (key === "Enter" && !isComposing && target instanceof HTMLInputElement && target.value.trim()) {
      this.answer(target, target.dataset.enter ?? "", "");
    }
  };
  answer(control, action, label) {
    const card = control.closest("[data-request]");
    const typed = card?.querySelector("input")?.value ?? "";
    const chosen = [...card?.querySelectorAll(CHOSEN) ?? []].map(({ value }) => value);
    const several = JSON.stringify([...chosen, typed]);
    const text = { choose: label, several, always: card?.querySelector("select")?.value }[action] ?? typed;
    const request = card?.dataset.request;
    if (request) this.store.send({ type: "answer", request, action: action === "choose" ? "answer" : action, text });
  }
  part(selector) {
    return this.node.querySelector(selector) ?? this.node;
  }
};

// src/widgets/run.ts
var SETTLE_MILLISECONDS = 1e3;
var widget = () => {
  let store;
  let draft;
  let views = 0;
  let changed;
  const draw = (parent) => {
    const view = new RunView(store, draft);
    parent.append(view.node);
    return () => {
      view.dispose();
    };
  };
  return {
    // This runs even for a cell that is scrolled out of sight, and after a reload for one that is gone.
    initialize({ model }) {
      const { view, cell, holder } = model.get("location");
      const farewell = model.get("farewell");
      let latest = { isOver: false, waiting: false, saved: null };
      let wasShown = true;
      let settling;
      const end = () => {
        if (!latest.isOver) store.receive(lastBatch(store.blocks, farewell));
      };
      const tell = () => announce({ view, end, run: { ...latest, cell, holder, isDrawn: views > 0, draw } });
      changed = () => {
        tell();
        clearTimeout(settling);
        settling = setTimeout(() => {
          const shown = tell() || views > 0;
          if (shown !== wasShown && !latest.isOver) store.send({ type: "shown", shown });
          wasShown = shown;
        }, SETTLE_MILLISECONDS);
      };
      store = new Store((request) => {
        model.send(request);
      });
      draft = new Draft(store);
      model.on("msg:custom", (batch) => {
        store.receive(batch);
      });
      store.listeners.add(({ elapsed, waiting, saved }) => {
        latest = { isOver: elapsed === null, waiting, saved };
        tell();
      });
      store.send({ type: "hello" });
      changed();
      return () => {
        draft.end();
        latest = { isOver: true, waiting: false, saved: null };
        tell();
      };
    },
    render({ el }) {
      const erase = draw(el);
      views += 1;
      changed();
      return () => {
        erase();
        views -= 1;
        changed();
      };
    }
  };
};
var run_default = widget;
export {
  run_default as default
};
