//! `--max-bytes`. Each job is sent with a cap, and the caps of the running jobs never add up to
//! more than is left, so BigQuery itself keeps the run within the whole.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub(super) struct Budget {
    pub(super) total: u64,
    /// What is neither billed nor promised to a running job.
    free: Mutex<u64>,
    billed: AtomicU64,
    company: RwLock<()>,
}

pub(super) struct Allowance<'a> {
    budget: &'a Budget,
    bytes: u64,
    billed: u64,
    turn: Result<RwLockReadGuard<'a, ()>, RwLockWriteGuard<'a, ()>>,
}

impl Budget {
    pub(super) fn new(total: u64) -> Budget {
        Budget {
            total,
            free: Mutex::new(total),
            billed: AtomicU64::new(0),
            company: RwLock::new(()),
        }
    }

    /// What has not been billed.
    pub(super) fn left(&self) -> u64 {
        self.total.saturating_sub(self.billed.load(Ordering::Relaxed))
    }

    /// A part of what is free, for one of `workers`.
    pub(super) async fn share(&self, workers: usize) -> Allowance<'_> {
        self.take(Ok(self.company.read().await), workers.max(2) as u64)
    }

    /// All that is left, once no other job is running.
    pub(super) async fn rest(&self) -> Allowance<'_> {
        self.take(Err(self.company.write().await), 1)
    }

    fn take<'a>(
        &'a self,
        turn: Result<RwLockReadGuard<'a, ()>, RwLockWriteGuard<'a, ()>>,
        parts: u64,
    ) -> Allowance<'a> {
        let mut free = self.free.lock();
        let bytes = *free / parts;
        *free -= bytes;
        Allowance { budget: self, bytes, billed: 0, turn }
    }
}

impl Allowance<'_> {
    /// To BigQuery a cap of 0 is none.
    pub(super) fn cap(&self) -> u64 {
        self.bytes.max(1)
    }

    pub(super) fn is_all(&self) -> bool {
        self.turn.is_err()
    }

    pub(super) fn spend(mut self, billed: u64) {
        self.budget.billed.fetch_add(billed, Ordering::Relaxed);
        self.billed = billed;
    }
}

impl Drop for Allowance<'_> {
    fn drop(&mut self) {
        let mut free = self.budget.free.lock();
        *free = (*free + self.bytes).saturating_sub(self.billed);
    }
}
