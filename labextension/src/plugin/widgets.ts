/** The widgets of one notebook's kernel: it keeps each run within reach, and ends them all with that kernel. */

import type { NotebookPanel } from "@jupyterlab/notebook";

import type { Announcement, RunState } from "../announcements";
import { kernelOf } from "./cells";
import { Dock } from "./dock";
import { holds, replaceWidget, uncoverRuns, widgetOutputs } from "./outputs";

/** The time in which a new widget gets its output, and a moved cell its new place. */
const SETTLE_MILLISECONDS = 700;
const GONE: Record<string, string> = {
  run: "Stopped: the kernel ended before this output was saved. `%agentcell show --all` has what was stored.",
  chat: "This chat's kernel has ended. Run this cell again to go on.",
};

export class KernelWidgets {
  private readonly announced = new Map<string, Announcement>();
  private readonly dock: Dock;
  /** The runs that no output showed at the last review, which may have come just as a widget was moving. */
  private missed = new Set<string>();
  private settling: ReturnType<typeof setTimeout> | null = null;

  /** `onEnd` is called once the widgets of a kernel that is gone have left their saved outputs. */
  constructor(
    readonly panel: NotebookPanel,
    private readonly onEnd: () => void,
  ) {
    this.dock = new Dock(panel.node);
    panel.content.modelContentChanged.connect(this.reviewSoon);
    panel.sessionContext.kernelChanged.connect((_, { oldValue }) => {
      this.end();
      if (!oldValue) void this.replaceDeadWidgets(); // Otherwise they have just ended, and a chat keeps its text.
    });
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) this.end();
    });
    void this.replaceDeadWidgets();
  }

  /** The runs in which a request waits for the person. */
  get waiting(): RunState[] {
    return [...this.announced.values()].flatMap(({ run }) => (run?.waiting ? [run] : []));
  }

  /** Take an announcement if it comes from this notebook's kernel. A copy has the same cell ids, but not that. */
  take(announcement: Announcement): boolean {
    const { view, run } = announcement;
    if (!this.announced.has(view) && !kernelOf(this.panel)?.hasComm(view)) return false;
    this.announced.set(view, announcement);
    // A page that was reloaded in mid-run ignores the kernel's update of the output, so it is done here.
    if (run?.saved) replaceWidget(this.panel, view, run.saved);
    if (run?.isOver) this.dock.finish(view);
    this.reviewSoon();
    return true;
  }

  private readonly reviewSoon = (): void => {
    this.settling ??= setTimeout(() => {
      this.settling = null;
      uncoverRuns(this.panel);
      const missedBefore = this.missed;
      this.missed = new Set();
      for (const [view, { run }] of this.announced) {
        if (run?.isOver) this.announced.delete(view);
        else if (run && (run.isDrawn || holds(this.panel, run.holder))) this.dock.remove(view);
        else if (run) {
          this.missed.add(view);
          if (missedBefore.has(view)) this.dock.add(view, run.draw);
          else this.reviewSoon();
        }
      }
    }, SETTLE_MILLISECONDS);
  };

  private end(): void {
    for (const { end } of [...this.announced.values()]) end();
    this.announced.clear();
    this.onEnd();
  }

  /** A file may hold the widgets of an earlier kernel, which would show as "model not found". */
  private async replaceDeadWidgets(): Promise<void> {
    await this.panel.context.ready;
    const [kernel, outputs] = [kernelOf(this.panel), widgetOutputs(this.panel).filter(({ kind }) => kind in GONE)];
    if (!kernel || !outputs.length) return;
    const reply = await kernel.requestCommInfo({ target_name: "jupyter.widget" }).catch(() => undefined);
    for (const { view, kind } of outputs) {
      if (reply?.content.status === "ok" && !(view in reply.content.comms)) {
        replaceWidget(this.panel, view, { data: { "text/plain": GONE[kind] ?? "" }, metadata: {} });
      }
    }
  }
}
