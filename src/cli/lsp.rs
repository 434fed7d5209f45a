//! `lsp`.

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::{Exit, Outcome, runtime, signal};

#[derive(Args)]
pub(super) struct Arguments {
    /// Some editors pass this; there is no other transport
    #[arg(long, hide = true)]
    stdio: bool,
}

pub(super) fn run() -> Outcome {
    let stop = CancellationToken::new();
    let on_signal = stop.clone();
    runtime().spawn(async move {
        signal().await;
        on_signal.cancel();
    });
    // The protocol asks for exit code 1 unless the client has sent `shutdown`.
    if runtime().block_on(crate::lsp::serve(stop)) { Ok(()) } else { Err(Exit::Failure) }
}
