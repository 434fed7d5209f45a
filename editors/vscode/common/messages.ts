// What the extension and its views say to each other.

import type { Lineage, Location, Rows, RunUpdate } from "./protocol.ts";

export type FromView =
  | { type: "ready" }
  | { type: "open"; location: Location }
  | { type: "browse"; link: string }
  | { type: "copy"; text: string }
  | { type: "retry" | "cancel"; id: number }
  | { type: "depth"; depth: number | "whole" };

export interface ToRuns {
  updates: RunUpdate[];
  /** The time on the server's machine, which in a remote window is not the view's. */
  now: number;
}

export type ToResults = Rows | { status: "running"; message: string };

export type ToLineage = Lineage | { message: string };
