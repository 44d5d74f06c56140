/** The anywidget module of the chat's prompt box. */

import type { AnyWidget } from "@anywidget/types";

type State = Record<"providers" | "threads", string[]> & Record<"thread" | "error", string> & { busy: boolean };

const FORM = `
  <p role="alert"></p>
  <textarea name="text" rows="2" aria-label="Prompt"
    placeholder="Ask about your data. @name mentions a variable."></textarea>
  <div class="ac-controls">
    <select name="provider" aria-label="Provider"></select>
    <select name="thread" aria-label="Thread"></select>
    <button type="button" name="new">New</button>
    <button type="button" name="fork">Fork</button>
    <button type="submit" name="send" class="ac-primary">Send</button>
  </div>`;

interface Controls extends HTMLFormControlsCollection {
  text: HTMLTextAreaElement;
  provider: HTMLSelectElement;
  thread: HTMLSelectElement;
  new: HTMLButtonElement;
  fork: HTMLButtonElement;
  send: HTMLButtonElement;
}

function offer(select: HTMLSelectElement, values: string[], chosen: string, unnamed: string): void {
  select.replaceChildren(...values.map((value) => new Option(value || unnamed, value, false, value === chosen)));
  select.hidden = values.length === 0;
}

const widget: AnyWidget<State> = {
  render({ model, el }) {
    const form = el.appendChild(document.createElement("form"));
    form.className = "agentcell-composer";
    form.dataset.lmSuppressShortcuts = "true";
    form.innerHTML = FORM;
    const { text, provider, thread, new: fresh, fork, send } = form.elements as Controls;

    const draw = (): void => {
      const providers = model.get("providers");
      offer(provider, providers.length ? ["", ...providers] : [], provider.value, "Thread's provider");
      offer(thread, model.get("threads"), model.get("thread"), "This notebook");
      fresh.hidden = fork.hidden = thread.hidden;
      for (const control of [thread, fresh, fork, send]) control.disabled = model.get("busy");
      form.querySelector("[role=alert]")?.replaceChildren(model.get("error"));
    };
    for (const name of ["providers", "threads", "thread", "busy", "error"]) model.on(`change:${name}`, draw);
    draw();

    // The text stays until the kernel has taken it, so that an error loses nothing.
    let sent = "";
    model.on("msg:custom", () => {
      if (text.value === sent) text.value = "";
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      sent = text.value;
      if (sent.trim() && !send.disabled) model.send({ type: "send", text: sent, provider: provider.value });
    });
    text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    thread.addEventListener("change", () => {
      model.send({ type: "open", thread: thread.value });
    });
    for (const button of [fresh, fork]) {
      button.addEventListener("click", () => {
        model.send({ type: button.name });
      });
    }
  },
};

export default widget;
