/** One run's blocks of HTML, kept in step with the kernel. All views of a widget share one store. */

import type { Saved } from "../announcements";

interface Patch {
  key: string;
  keep: number;
  html: string;
}

export interface Action {
  action: string;
  payload: unknown;
}

export interface Batch {
  number: number;
  /** Whether the patches replace all that there is. */
  whole: boolean;
  patches: Patch[];
  actions: Action[];
  /** Seconds since the run began, or null once it has ended. */
  elapsed: number | null;
  waiting: boolean;
  takesMessages: boolean;
  /** Whether the run accepted each message, by its id. */
  receipts: Record<string, boolean>;
  saved: Saved | null;
}

export type Request =
  | { type: "hello" | "resend" | "stop" }
  | { type: "shown"; shown: boolean }
  | { type: "failed"; error: string }
  | { type: "message"; id: string; text: string }
  | { type: "withdraw"; grant: string }
  | { type: "answer"; request: string; action: string; text: string };

export class Store {
  readonly blocks = new Map<string, string>();
  readonly listeners = new Set<(batch: Batch) => void>();
  /** When the run began, on this page's clock. */
  began: number | null = null;
  takesMessages = false;
  private expected: number | null = null;

  constructor(readonly send: (request: Request) => void) {}

  receive(batch: Batch): void {
    if (batch.whole) {
      this.blocks.clear();
    } else if (batch.number !== this.expected) {
      // The server drops messages under load. Ask once, and ignore patches until the whole comes.
      if (this.expected !== null) this.send({ type: "resend" });
      this.expected = null;
      return;
    }
    this.expected = batch.number + 1;
    this.began = batch.elapsed === null ? null : performance.now() - batch.elapsed * 1000;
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
}
