// The latest runs, each the sum of its updates.

import type { NodeState, Outcome, RunUpdate, SetState } from "./protocol.ts";

const KEPT_RUNS = 20;

export interface Run {
  heading: Omit<RunUpdate, "nodes" | "sets" | "messages" | "outcome">;
  nodes: Map<string, NodeState>;
  sets: Map<string, SetState>;
  outcome?: Outcome;
}

export class History {
  /** By id, oldest first. */
  readonly runs = new Map<number, Run>();

  apply({ nodes, sets, messages: _, outcome, ...heading }: RunUpdate): void {
    const run: Run = this.runs.get(heading.id) ?? { heading, nodes: new Map(), sets: new Map() };
    this.runs.set(heading.id, run);
    for (const node of [...nodes, ...(outcome?.nodes ?? [])]) run.nodes.set(node.node, node);
    for (const set of sets) run.sets.set(`${set.node}#${set.index}`, set);
    run.outcome ??= outcome;
    for (const [id, old] of this.runs) {
      if (this.runs.size > KEPT_RUNS && old.outcome && old !== run) this.runs.delete(id);
    }
  }

  get running(): Run[] {
    return [...this.runs.values()].filter((run) => !run.outcome);
  }

  /** The updates that make an empty history equal to this one. */
  replay(): RunUpdate[] {
    return [...this.runs.values()].map(({ heading, nodes, sets, outcome }) => ({
      ...heading,
      nodes: [...nodes.values()],
      sets: [...sets.values()],
      messages: [],
      outcome,
    }));
  }
}
