//! What the tests share.

pub mod emulator;
pub mod stand_in;
pub mod storage;

use std::sync::LazyLock;

use tokio::runtime::Runtime;

/// Carries the tests' servers and clients, so that tests themselves can block.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// A client for loopback.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
pub fn http() -> &'static reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        _ = rustls::crypto::ring::default_provider().install_default();
        reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
    });
    &CLIENT
}
