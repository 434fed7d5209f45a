//! Standard output, and how to know that it has taken what was written.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use crate::transfer::COMMIT_REQUEST;

pub(super) struct Output {
    file: Arc<File>,
    kind: Kind,
    /// Whether the last line still lacks its end, which is kept back for `deliver`.
    is_open: bool,
    has_news: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A pipe whose reader is waited for.
    Pipe,
    File,
    Other,
}

const FAILED: &str = "could not write the output, so the position stays where it was";

pub(super) fn has_no_reader(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

impl Output {
    /// Without a position, nothing depends on when the lines have arrived.
    pub fn new(keeps_position: bool) -> io::Result<Output> {
        #[cfg(unix)]
        let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
        #[cfg(windows)]
        let handle =
            std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?;
        let file = File::from(handle);
        let kind = match file.metadata().ok().filter(|_| keeps_position) {
            Some(metadata) if metadata.is_file() => Kind::File,
            Some(metadata) if pipe::is_one(&metadata) => Kind::Pipe,
            _ => Kind::Other,
        };
        Ok(Output { file: Arc::new(file), kind, is_open: false, has_news: false })
    }

    /// `lines` end in a line feed.
    pub async fn write(&mut self, mut lines: Vec<u8>) -> anyhow::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        if self.kind == Kind::Pipe {
            lines.pop();
            if std::mem::replace(&mut self.is_open, true) {
                lines.insert(0, b'\n');
            }
        }
        self.has_news = true;
        self.on_file(move |mut file| file.write_all(&lines)).await
    }

    /// Returns once a file is on its disk, or a pipe's reader has taken everything. If that reader
    /// is `load`, it has committed it too.
    pub async fn deliver(&mut self) -> anyhow::Result<()> {
        match (std::mem::take(&mut self.has_news), self.kind) {
            (true, Kind::File) => self.on_file(File::sync_data).await?,
            (true, Kind::Pipe) => {
                for byte in [COMMIT_REQUEST, b'\n'] {
                    self.on_file(move |mut file| file.write_all(&[byte])).await?;
                    let mut pause = Duration::from_millis(1);
                    while !pipe::is_empty(&self.file).context(FAILED)? {
                        pipe::check_reader(&self.file)
                            .or_else(|error| pipe::is_empty(&self.file)?.then_some(()).ok_or(error))
                            .context(FAILED)?;
                        tokio::time::sleep(pause).await;
                        pause = (pause * 2).min(Duration::from_millis(50));
                    }
                }
                self.is_open = false;
            }
            _ => {}
        }
        Ok(())
    }

    /// Waits, and fails if nobody reads any more: a feed of a quiet table would never find that out.
    pub async fn rest(&self, pause: Duration) -> anyhow::Result<()> {
        tokio::time::sleep(pause).await;
        pipe::check_reader(&self.file).context(FAILED)
    }

    async fn on_file(
        &self,
        act: impl FnOnce(&File) -> io::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let file = self.file.clone();
        tokio::task::spawn_blocking(move || act(&file)).await?.context(FAILED)
    }
}

#[cfg(target_os = "linux")]
mod pipe {
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::unix::fs::FileTypeExt;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    pub fn is_one(metadata: &Metadata) -> bool {
        metadata.file_type().is_fifo()
    }

    pub fn is_empty(pipe: &File) -> io::Result<bool> {
        Ok(rustix::io::ioctl_fionread(pipe)? == 0)
    }

    pub fn check_reader(pipe: &File) -> io::Result<()> {
        let mut watched = [PollFd::new(pipe, PollFlags::empty())];
        rustix::io::retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))?;
        match watched[0].revents().contains(PollFlags::ERR) {
            true => Err(io::ErrorKind::BrokenPipe.into()),
            false => Ok(()),
        }
    }
}

/// Other systems do not tell a pipe's writer how much is still unread.
#[cfg(not(target_os = "linux"))]
mod pipe {
    use std::fs::{File, Metadata};
    use std::io;

    pub fn is_one(_: &Metadata) -> bool {
        false
    }

    pub fn is_empty(_: &File) -> io::Result<bool> {
        Ok(true)
    }

    pub fn check_reader(_: &File) -> io::Result<()> {
        Ok(())
    }
}
