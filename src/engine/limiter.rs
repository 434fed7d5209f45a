//! How many jobs may write one table at once. It finds the number as TCP finds its window.

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

/// BigQuery runs 2 mutating statements on a table and queues 20. More scripts than that fit, since
/// each spends most of its time staging, but one that is turned away has already paid for its
/// query.
const INITIAL_LIMIT: usize = 22;

/// BigQuery's limit on running scripts.
pub(super) const MAX_JOBS: usize = 1_000;

pub(super) struct Limiter {
    permits: Semaphore,
    window: Mutex<Window>,
}

struct Window {
    limit: usize,
    running: usize,
    /// Permits to take out of use as they come back.
    debt: usize,
    /// How often the limit has been cut. Jobs that started before a cut do not cause another.
    cuts: u32,
    successes: usize,
    starts: u64,
}

pub(super) struct Slot<'a> {
    limiter: &'a Limiter,
    permit: Option<SemaphorePermit<'a>>,
    cuts: u32,
    /// Its number among the jobs started, if no other was running then.
    alone_as: Option<u64>,
}

impl Default for Limiter {
    fn default() -> Limiter {
        let window =
            Window { limit: INITIAL_LIMIT, running: 0, debt: 0, cuts: 0, successes: 0, starts: 0 };
        Limiter { permits: Semaphore::new(INITIAL_LIMIT), window: Mutex::new(window) }
    }
}

impl Limiter {
    /// Slots are given out in the order asked for.
    pub(super) async fn acquire(&self) -> Slot<'_> {
        let permit = self.permits.acquire().await.ok();
        let mut window = self.window.lock();
        window.running += 1;
        window.starts += 1;
        let alone_as = (window.running == 1).then_some(window.starts);
        Slot { limiter: self, permit, cuts: window.cuts, alone_as }
    }
}

impl Slot<'_> {
    /// Whether another of our jobs wrote the table while this one did.
    pub(super) fn had_company(&self) -> bool {
        self.alone_as != Some(self.limiter.window.lock().starts)
    }

    /// The limit doubles each round until the first pushback, and grows by one a round after it.
    pub(super) fn succeeded(&self) {
        let mut window = self.limiter.window.lock();
        window.successes += 1;
        let is_due = window.cuts == 0 || window.successes >= window.limit;
        if is_due && window.running >= window.limit && window.limit < MAX_JOBS {
            (window.limit, window.successes) = (window.limit + 1, 0);
            match window.debt {
                0 => self.limiter.permits.add_permits(1),
                _ => window.debt -= 1,
            }
        }
    }

    /// Gives the new limit, if this cut it.
    pub(super) fn pushed_back(&self) -> Option<usize> {
        let mut window = self.limiter.window.lock();
        if window.cuts != self.cuts {
            return None;
        }
        let limit = (window.limit.min(window.running) / 2).max(1);
        let cut = window.limit - limit;
        window.debt += cut - self.limiter.permits.forget_permits(cut);
        (window.limit, window.cuts, window.successes) = (limit, window.cuts + 1, 0);
        Some(limit)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut window = self.limiter.window.lock();
        window.running -= 1;
        if let Some(permit) = self.permit.take().filter(|_| window.debt > 0) {
            window.debt -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn fill<'a>(limiter: &'a Limiter, slots: &mut Vec<Slot<'a>>) {
        slots.extend(std::iter::from_fn(|| limiter.acquire().now_or_never()));
    }

    #[test]
    fn one_wave_of_pushback_halves_the_pool_once_and_it_grows_again() {
        let (limiter, mut slots) = (Limiter::default(), Vec::new());
        fill(&limiter, &mut slots);
        let cuts: Vec<_> = slots.drain(..).filter_map(|slot| slot.pushed_back()).collect();
        fill(&limiter, &mut slots);
        assert_eq!((cuts, slots.len()), (vec![11], 11));
        for _ in 0..23 {
            slots.remove(0).succeeded();
            fill(&limiter, &mut slots);
        }
        assert_eq!(slots.len(), 13);
    }

    #[test]
    fn the_slots_given_out_always_come_back_to_the_limit() {
        let mut rng = fastrand::Rng::with_seed(3);
        let (limiter, mut slots) = (Limiter::default(), Vec::new());
        for _ in 0..200 {
            fill(&limiter, &mut slots);
            for slot in slots.drain(rng.usize(..slots.len())..) {
                if rng.u8(..20) == 0 { _ = slot.pushed_back() } else { slot.succeeded() }
            }
        }
        slots.clear();
        fill(&limiter, &mut slots);
        assert_eq!(slots.len(), limiter.window.lock().limit);
    }
}
