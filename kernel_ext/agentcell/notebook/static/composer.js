// src/announcements.ts
var EVENT = "agentcell:run";
function announce(detail) {
  return !window.dispatchEvent(new CustomEvent(EVENT, { detail, cancelable: true }));
}

// src/widgets/composer.ts
var ENDED = "This chat's kernel has ended. Run its cell again to go on.";
var FORM = `
  <ol class="ac-outbox" aria-label="Waiting for the kernel"></ol>
  <p role="alert"></p>
  <textarea name="text" rows="2" aria-label="Prompt"
    placeholder="Ask about your data. @name mentions a variable."></textarea>
  <div class="ac-controls">
    <select name="provider" aria-label="Provider"></select>
    <select name="thread" aria-label="Thread"></select>
    <button type="button" name="new">New</button>
    <button type="button" name="fork">Fork</button>
    <button type="submit" name="send" class="ac-primary">Send</button>
  </div>
  <div class="ac-grants"></div>`;
var PromptBox = class {
  constructor(model) {
    this.model = model;
    this.form.className = "agentcell-composer";
    this.form.dataset.lmSuppressShortcuts = "true";
    this.form.innerHTML = FORM;
    const { text, thread, new: fresh, fork } = this.controls = this.form.elements;
    for (const name of ["providers", "threads", "grants", "busy", "error"]) model.on(`change:${name}`, this.draw);
    model.on("change:thread", () => {
      this.controls.provider.value = "";
      this.draw();
    });
    model.on("msg:custom", this.onMessage);
    this.form.addEventListener("submit", this.onSubmit);
    text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.form.requestSubmit();
    });
    thread.addEventListener("change", () => {
      this.leaveThread({ type: "open", thread: thread.value });
    });
    for (const button of [fresh, fork]) {
      button.addEventListener("click", () => {
        this.leaveThread({ type: button.name });
      });
    }
    this.draw();
  }
  model;
  form = document.createElement("form");
  controls;
  /** The prompts that the kernel has not taken yet, by id. It takes none while the user's own cell runs. */
  outbox = /* @__PURE__ */ new Map();
  hasEnded = false;
  end() {
    this.hasEnded = true;
    for (const text of this.outbox.values()) this.giveBack(text);
    this.outbox.clear();
    this.draw();
  }
  /** The provider that was picked for one thread must not get the history of the next. */
  leaveThread(message) {
    this.controls.provider.value = "";
    this.model.send(message);
  }
  onSubmit = (event) => {
    event.preventDefault();
    const { text, provider } = this.controls;
    if (!text.value.trim() || this.hasEnded) return;
    const id = String(Math.random());
    this.outbox.set(id, text.value);
    this.model.send({ type: "send", id, text: text.value, provider: provider.value });
    text.value = "";
    this.draw();
  };
  onMessage = (message) => {
    if (message.type === "taken") this.outbox.delete(message.id);
    else this.giveBack(message.text);
    this.draw();
  };
  giveBack(prompt) {
    const { text } = this.controls;
    text.value = text.value ? `${text.value}

${prompt}` : prompt;
  }
  draw = () => {
    const { model, hasEnded } = this;
    const { provider, thread, new: fresh, fork, send } = this.controls;
    const providers = model.get("providers").map((name) => [name, name]);
    offer(provider, providers.length ? [["", ""], ...providers] : [], provider.value, "Thread's provider");
    offer(thread, Object.entries(model.get("threads")), model.get("thread"), "This notebook");
    fresh.hidden = fork.hidden = thread.hidden;
    for (const control of [thread, fresh, fork]) control.disabled = hasEnded || model.get("busy") || this.outbox.size > 0;
    provider.disabled = send.disabled = hasEnded;
    this.fill("[role=alert]", [hasEnded ? ENDED : model.get("error")]);
    this.fill(
      ".ac-outbox",
      [...this.outbox.values()].map((prompt) => element("li", element("p", prompt), element("small", "Queued")))
    );
    this.fill(".ac-grants", hasEnded ? [] : model.get("grants").map(this.grant));
  };
  grant = (grant) => {
    const button = Object.assign(element("button", "Withdraw"), { type: "button" });
    button.addEventListener("click", () => {
      this.model.send({ type: "withdraw", grant });
    });
    return Object.assign(element("span", element("span", `Always allows ${grant}`), button), { className: "ac-grant" });
  };
  fill(selector, children) {
    this.form.querySelector(selector)?.replaceChildren(...children.filter(Boolean));
  }
};
function offer(select, choices, chosen, unnamed) {
  select.replaceChildren(...choices.map(([value, label]) => new Option(label || unnamed, value, false, value === chosen)));
  select.hidden = choices.length === 0;
}
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}
var widget = () => {
  const boxes = /* @__PURE__ */ new Set();
  let hasEnded = false;
  return {
    initialize({ model }) {
      const end = () => {
        hasEnded = true;
        for (const box of boxes) box.end();
      };
      announce({ view: model.get("view"), end });
    },
    render({ model, el }) {
      const box = new PromptBox(model);
      boxes.add(box);
      el.append(box.form);
      if (hasEnded) box.end();
      return () => void boxes.delete(box);
    }
  };
};
var composer_default = widget;
export {
  composer_default as default
};
