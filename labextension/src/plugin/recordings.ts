/** The recordings in a cell's outputs. They come from a file, so no field is taken for granted. */

import { type ICellModel, isCodeCellModel } from "@jupyterlab/cells";

interface RecordedEvent {
  kind?: string;
  id?: string;
  call_id?: string;
  name?: string;
  arguments?: { code?: unknown };
  is_error?: boolean;
  replayed?: boolean;
}

export interface Recording {
  key?: string;
  events?: (RecordedEvent | null)[];
}

export function recordingsOf(cell: ICellModel): Recording[] {
  if (!isCodeCellModel(cell)) return [];
  const outputs = Array.from({ length: cell.outputs.length }, (_, index) => cell.outputs.get(index));
  return outputs.map((output) => output.metadata.agentcell as Recording | undefined).filter((each) => !!each);
}

function eventsOf({ events }: Recording): RecordedEvent[] {
  return Array.isArray(events) ? events.filter((event) => !!event) : [];
}

export function wasReplayed(recording: Recording): boolean {
  return eventsOf(recording).some((event) => event.replayed);
}

/** The code of the `run_python` steps that were allowed and raised nothing. */
export function successfulCode(recording: Recording): string[] {
  const code = new Map<string | undefined, unknown>();
  const steps: string[] = [];
  for (const event of eventsOf(recording)) {
    if (event.kind === "tool_call" && event.name === "run_python") code.set(event.id, event.arguments?.code);
    const step = event.kind === "tool_result" && !event.is_error && code.get(event.call_id);
    if (typeof step === "string") steps.push(step.trim());
  }
  return steps;
}
