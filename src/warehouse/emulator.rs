//! Starts the local emulator, and shares it among the processes of one project.
//!
//! All agreement is through locks on files in the emulator's directory, which the OS releases
//! however a process ends:
//!
//! - `leases.lock`: each user holds a shared lock. The emulator waits for the exclusive one, and
//!   then stops while holding it. So it cannot stop under a user, and a newcomer waits until it has.
//! - `running.lock`: held by the emulator that has the data. It writes `storage-endpoint` and
//!   then `endpoint`, once it serves.
//! - `starting.lock`: held by the user that is starting it.

mod uv;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

pub use self::uv::uv;

/// A lease on the project's emulator, which stops when the last process lets go of it or dies.
/// Dropping the last lease waits the moment that this takes.
#[derive(Debug)]
pub struct Emulator {
    endpoint: String,
    storage_endpoint: String,
    directory: PathBuf,
    lease: File,
    /// The thread that reaps the process, if we started it.
    process: Option<JoinHandle<io::Result<ExitStatus>>>,
}

const POLL: Duration = Duration::from_millis(5);
const TIME_TO_STOP: Duration = Duration::from_secs(8);

impl Emulator {
    /// Joins the emulator that keeps its data in `directory`, starting it if none is running.
    /// Joining costs a few system calls. Dropping the future abandons the start.
    pub async fn start(directory: &Path) -> anyhow::Result<Emulator> {
        let context = || format!("could not start the emulator in {}", directory.display());
        Emulator::join(directory).await.with_context(context)
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Where it serves the two Storage APIs, over gRPC.
    pub fn storage_endpoint(&self) -> &str {
        &self.storage_endpoint
    }

    async fn join(directory: &Path) -> anyhow::Result<Emulator> {
        let directory = std::path::absolute(directory)?;
        fs::create_dir_all(&directory)?;
        let lease = open(&directory.join("leases.lock"))?;
        while !acquired(lease.try_lock_shared())? {
            tokio::time::sleep(POLL).await;
        }
        let starting = open(&directory.join("starting.lock"))?;
        while !acquired(starting.try_lock())? {
            tokio::time::sleep(POLL).await;
        }

        let (address, log) = (directory.join("endpoint"), directory.join("emulator.log"));
        let mut process: Option<JoinHandle<_>> = None;
        loop {
            if is_running(&directory)? {
                if let Ok(endpoint) = fs::read_to_string(&address) {
                    let storage_endpoint = fs::read_to_string(directory.join("storage-endpoint"))?;
                    return Ok(Emulator { endpoint, storage_endpoint, directory, lease, process });
                }
            } else if process.is_none() {
                // A crash leaves the old address behind.
                if address.exists() {
                    fs::remove_file(&address)?;
                }
                let mut child = uv::launch(&directory, File::create(&log)?)?;
                process = Some(std::thread::spawn(move || child.wait()));
            } else if process.as_ref().is_some_and(JoinHandle::is_finished) {
                bail!("{}", uv::explain(&String::from_utf8_lossy(&fs::read(&log)?)));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Whether the emulator is still there, though nobody has a lease.
    fn is_stopping(&self) -> io::Result<bool> {
        let is_shared =
            !acquired(self.lease.try_lock())? && acquired(self.lease.try_lock_shared())?;
        // Windows calls it an error to unlock what is not locked.
        _ = self.lease.unlock();
        let has_process = self.process.as_ref().is_some_and(|process| !process.is_finished());
        Ok(!is_shared && (has_process || is_running(&self.directory)?))
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        _ = self.lease.unlock();
        let since = Instant::now();
        while self.is_stopping().unwrap_or(false) && since.elapsed() < TIME_TO_STOP {
            std::thread::sleep(POLL);
        }
    }
}

fn is_running(directory: &Path) -> io::Result<bool> {
    let running = open(&directory.join("running.lock"))?;
    let is_free = acquired(running.try_lock_shared())?;
    if is_free {
        // Closing would not do while another thread is between a fork and its exec.
        running.unlock()?;
    }
    Ok(!is_free)
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
