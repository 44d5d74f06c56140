/** The recordings in a cell's outputs. They come from a file, so no field is taken for granted. */

import { type ICellModel, isCodeCellModel } from "@jupyterlab/cells";

interface RecordedEvent {
  kind?: string;
  id?: string;
  call_id?: string;
  name?: string;
  is_error?: boolean;
  prompt?: unknown;
  replayed?: boolean;
}

export interface Recording {
  id?: unknown;
  key?: unknown;
  context?: unknown;
  undone?: unknown;
  cell?: { call?: unknown } | null;
  events?: (RecordedEvent | null)[];
}

export interface RecordedOutput {
  recording: Recording;
  /** False for an output that only holds the recording for the next run. */
  isVisible: boolean;
  wasReplayed: boolean;
  /** The verdict of the replay that showed it, such as that its answer is stale. */
  verdict: unknown;
}

export function recordedOutputs(cell: ICellModel): RecordedOutput[] {
  if (!isCodeCellModel(cell)) return [];
  return Array.from({ length: cell.outputs.length }, (_, index) => cell.outputs.get(index).metadata)
    .filter((metadata) => metadata.agentcell)
    .map((metadata) => {
      const recording = metadata.agentcell as Recording;
      const wasReplayed = !!metadata.agentcell_replay || eventsOf(recording).some((event) => event.replayed);
      return { recording, isVisible: !metadata.agentcell_kept, wasReplayed, verdict: metadata.agentcell_replay };
    });
}

/** What the kernel needs to place a recording in the conversation. */
export function summary({ recording, isVisible }: RecordedOutput) {
  const call = recording.cell?.call;
  return {
    id: text(recording.id),
    key: text(recording.key),
    call: Number.isSafeInteger(call) ? Math.max(call as number, 0) : 0,
    prompt: text(eventsOf(recording).find((event) => event.kind === "run_started")?.prompt),
    context: text(recording.context) || null,
    visible: isVisible,
  };
}

/** Whether a step of Python in it has run and raised nothing. */
export function hasCode({ recording }: RecordedOutput): boolean {
  const events = eventsOf(recording);
  const steps = events.filter(({ name }) => name === "run_python" || name === "try_python");
  const calls = new Set(steps.map(({ id }) => id));
  return events.some((event) => event.kind === "tool_result" && !event.is_error && calls.has(event.call_id));
}

function eventsOf({ events }: Recording): RecordedEvent[] {
  return Array.isArray(events) ? events.filter((event) => !!event) : [];
}

function text(value: unknown): string {
  return typeof value === "string" ? value : "";
}
