// The server's extensions of LSP, as docs/language-server.md describes them.

export interface Position {
  line: number;
  character: number;
}

export interface Range {
  start: Position;
  end: Position;
}

export interface Location {
  uri: string;
  range: Range;
}

/** The one argument of every command. */
export interface Arguments {
  uri: string;
  /** Where the file holds several. */
  node?: string;
  changed?: true | string[];
  target?: string;
  local?: boolean;
  fullRefresh?: boolean;
  upstream?: boolean;
  setIndexes?: number[];
  sets?: string[];
  ranges?: string[];
  adapter?: boolean;
  range?: Range;
  limit?: number;
  id?: number;
}

export interface Failure {
  message: string;
  location: Location | null;
}

export interface Project {
  root: string;
  name: string;
  target: string;
  targets: string[];
  local: boolean;
  hasProfile: boolean;
}

export interface Preview {
  sql: string;
  name: string;
  range: Range;
  errors: Failure[];
  sets: { index: number; label: string }[];
  setCount: number;
  workers: number | null;
}

export interface LineageNode {
  id: string;
  name: string;
  kind: string;
  detail: string | null;
  location: Location | null;
}

export interface Lineage {
  focus: string;
  nodes: LineageNode[];
  edges: { from: string; to: string }[];
}

export type Status = "success" | "error" | "cancelled";

export interface Rows {
  status: Status;
  message: string;
  label?: string;
  columns?: { name: string; type: string }[];
  rows?: (string | null)[][];
}

export interface NodeState {
  node: string;
  name: string;
  status: Status | "running" | "skipped";
  sets: number;
  done: number;
  failed: number;
  seconds?: number;
  rows?: number | null;
  bytesProcessed?: number | null;
}

export interface SetState {
  node: string;
  index: number;
  label: string;
  state: Status | "running" | "retrying";
  startedAt: string | null;
  seconds: number | null;
  attempts: number;
  retriedAt: string[];
  rows: number | null;
  bytesProcessed: number | null;
  error: string | null;
  jobId: string | null;
  link: string | null;
  location: Location | null;
}

export interface Outcome {
  status: Status;
  message: string;
  seconds: number;
  errors: Failure[];
  nodes: NodeState[];
  estimate?: { text: string; lines: { label: string; bytes: number; text: string }[] };
}

/** The notification `dbt-fanout/run`. Its nodes and sets are those that changed. */
export interface RunUpdate {
  id: number;
  command: "run" | "estimate" | "retry";
  uri: string;
  name: string;
  target: string;
  local: boolean;
  startedAt: string;
  nodes: NodeState[];
  sets: SetState[];
  messages: { level: "info" | "warning"; message: string }[];
  outcome?: Outcome;
}
