//! What goes wrong, and when. A seed fixes the sequence of draws; which of several concurrent
//! requests gets each draw is up to their race.

use super::{JobFilter, SeenJob};

/// The chance of a fault in each request, and in each job.
#[derive(Debug, Clone, Copy, Default)]
pub struct Faults {
    pub seed: u64,
    pub calls: f64,
    pub jobs: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CallFault {
    /// The connection breaks before the request takes effect.
    DropBefore,
    /// The connection breaks after it has.
    DropAfter,
    /// 503, before the request takes effect.
    Unavailable,
    /// 502 with a page of HTML, after it has.
    BadGateway,
    /// 200 with a page of HTML, after it has.
    NotJson,
    /// 403 for the API's own rate limit.
    RateLimit,
    /// Revokes the request's token, if it came from `/token`.
    ExpiredToken,
    /// 404 for a job that exists.
    BrieflyMissing,
    /// One row or item, and a page token.
    ShortPage,
    /// A page token and nothing else.
    EmptyPage,
    /// 403 for want of this permission. Never drawn at random.
    Denied(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobFault {
    /// A serialization conflict: at COMMIT in a script that has one, and else before any write.
    Conflict,
    /// `backendError` before any write.
    BackendError,
    /// `backendError` right after a script's first commit, which stays.
    AfterCommit,
    /// This reason and message, before any write. Never drawn at random.
    Error(&'static str, &'static str),
}

#[derive(Default)]
pub(super) struct Schedule {
    pub calls: Vec<(String, CallFault, usize)>,
    pub jobs: Vec<(JobFilter, JobFault, usize)>,
    chances: Faults,
    call_draws: fastrand::Rng,
    job_draws: fastrand::Rng,
}

impl Schedule {
    pub fn new(chances: Faults) -> Schedule {
        let mut call_draws = fastrand::Rng::with_seed(chances.seed);
        Schedule { chances, job_draws: call_draws.fork(), call_draws, ..Schedule::default() }
    }

    pub fn for_call(&mut self, line: &str) -> Option<CallFault> {
        use CallFault::*;

        if let Some(fault) = take(&mut self.calls, |start| line.starts_with(start.as_str())) {
            return Some(fault);
        }
        let mut faults =
            vec![DropBefore, DropAfter, Unavailable, BadGateway, NotJson, RateLimit, ExpiredToken];
        if line.starts_with("GET jobs/") {
            faults.push(BrieflyMissing);
        }
        if line.starts_with("GET queries/") || line == "GET jobs" || line.ends_with("/tables") {
            faults.extend([ShortPage, EmptyPage].repeat(3));
        }
        (self.call_draws.f64() < self.chances.calls).then(|| self.call_draws.choice(faults))?
    }

    pub fn for_job(&mut self, job: &SeenJob) -> Option<JobFault> {
        use JobFault::*;

        let faults: &[_] = if job.writes.is_some() {
            &[Conflict, BackendError, AfterCommit]
        } else {
            &[BackendError]
        };
        take(&mut self.jobs, |filter| filter(job)).or_else(|| {
            (self.job_draws.f64() < self.chances.jobs)
                .then(|| self.job_draws.choice(faults))?
                .copied()
        })
    }
}

fn take<K, F: Copy>(ordered: &mut [(K, F, usize)], matches: impl Fn(&K) -> bool) -> Option<F> {
    let (_, fault, times) =
        ordered.iter_mut().find(|(key, _, times)| *times > 0 && matches(key))?;
    *times -= 1;
    Some(*fault)
}
