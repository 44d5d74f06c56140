/** The anywidget module of a live run. */

import type { AnyWidget } from "@anywidget/types";

import { type Announcement, announce } from "../announcements";
import { type Batch, Store } from "./store";
import { RunView } from "./view";

const widget: AnyWidget<{ whereabouts: Pick<Announcement, "view" | "cell"> }> = () => {
  let store: Store;
  return {
    // This runs even for a cell that is scrolled out of sight, so the kernel knows that buttons will show.
    initialize({ model }) {
      store = new Store((request) => {
        model.send(request);
      });
      model.on("msg:custom", (batch: Batch) => {
        store.receive(batch);
      });
      const whereabouts = model.get("whereabouts");
      store.listeners.add(({ waiting, saved }) => {
        announce({ ...whereabouts, waiting, saved });
      });
      store.send({ type: "hello" });
      return () => {
        announce({ ...whereabouts, waiting: false, saved: null });
      };
    },
    render({ el }) {
      const view = new RunView(store);
      el.append(view.node);
      return () => {
        view.dispose();
      };
    },
  };
};

export default widget;
