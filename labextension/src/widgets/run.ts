/** The anywidget module of a live run. */

import type { AnyWidget } from "@anywidget/types";

import { announce, type RunState } from "../announcements";
import { Draft } from "./draft";
import { type Farewell, lastBatch } from "./farewell";
import { type Batch, Store } from "./store";
import { RunView } from "./view";

type State = Record<"location", Pick<RunState, "cell" | "holder"> & { view: string }> & Record<"farewell", Farewell>;

/** An output that is moved or redrawn has no view for a moment. */
const SETTLE_MILLISECONDS = 1000;

const widget: AnyWidget<State> = () => {
  let store: Store;
  let draft: Draft;
  let views = 0;
  let changed: () => void;

  const draw = (parent: HTMLElement): (() => void) => {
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
      let latest: Pick<RunState, "isOver" | "waiting" | "saved"> = { isOver: false, waiting: false, saved: null };
      let wasShown = true;
      let settling: ReturnType<typeof setTimeout> | undefined;

      const end = (): void => {
        if (!latest.isOver) store.receive(lastBatch(store.blocks, farewell));
      };
      const tell = (): boolean => announce({ view, end, run: { ...latest, cell, holder, isDrawn: views > 0, draw } });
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
      model.on("msg:custom", (batch: Batch) => {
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
    },
  };
};

export default widget;
