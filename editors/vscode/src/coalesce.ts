/** Runs `work` once at a time. The calls that come meanwhile share one more run. */
export function coalesced(work: () => Promise<void>): () => Promise<void> {
  let last = Promise.resolve();
  let isQueued = false;
  const next = () => {
    isQueued = false;
    return work();
  };
  return () => {
    if (!isQueued) last = last.then(next, next);
    isQueued = true;
    return last;
  };
}
