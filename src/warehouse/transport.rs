//! HTTP that credentials may travel over: TLS, or loopback with no proxy, and never a redirect.

use std::error::Error;
use std::time::Duration;

use itertools::Itertools;
use url::{Host, Url};

use super::{Cause, Failure};

/// An address that is safe to send credentials to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SafeUrl(Url);

impl SafeUrl {
    /// The error completes a sentence about the URL, and does not repeat it.
    pub fn parse(text: &str) -> Result<SafeUrl, &'static str> {
        let text = text.trim();
        let scheme = if text.contains("://") { "" } else { "https://" };
        let url = Url::parse(&format!("{scheme}{text}")).map_err(|_| "is not a URL")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("holds a user name or a password");
        }
        match url.scheme() {
            "https" => Ok(SafeUrl(url)),
            "http" if is_loopback(&url) => Ok(SafeUrl(url)),
            "http" => Err("would send credentials over plain HTTP beyond this machine"),
            _ => Err("is not an HTTPS URL"),
        }
    }

    pub fn constant(text: &'static str) -> SafeUrl {
        SafeUrl::parse(text).expect("a constant URL is safe")
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The scheme, host and port, for messages.
    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    /// This URL with `segments` appended, each escaped.
    pub fn join<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> SafeUrl {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        SafeUrl(url)
    }

    /// A client for this host.
    pub fn client(&self) -> Result<reqwest::Client, Failure> {
        match self.0.scheme() {
            "http" => plain_client(),
            _ if is_loopback(&self.0) => build(builder().no_proxy()),
            // A proxy sees only a tunnel.
            _ => build(builder().https_only(true)),
        }
    }
}

/// A client for loopback or the metadata server. It skips the system's certificates, which are slow
/// to load.
pub(super) fn plain_client() -> Result<reqwest::Client, Failure> {
    build(builder().no_proxy().tls_certs_only([]))
}

/// reqwest and google-cloud-auth both take the process's default.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
pub fn install_crypto() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

/// An error with its causes, which say more than reqwest's own words.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).map(|it| it.to_string()).join(": ")
}

fn builder() -> reqwest::ClientBuilder {
    install_crypto();
    reqwest::Client::builder()
        .user_agent(concat!("dbt-fanout/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(15))
        // All calls share one connection, so a dead one must be noticed.
        .http2_keep_alive_interval(Duration::from_secs(15))
}

fn build(builder: reqwest::ClientBuilder) -> Result<reqwest::Client, Failure> {
    let failure = |error| format!("could not set up HTTP: {}", describe(&error));
    builder.build().map_err(|error| Failure::new(Cause::Other, failure(error)))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_safe_only_on_loopback() {
        for safe in ["https://a.test", "a.test:443", "http://localhost:1", "http://[::1]:1/x"] {
            assert!(SafeUrl::parse(safe).is_ok(), "{safe}");
        }
        for other in [
            "http://a.test",
            "HTTP://10.0.0.1",
            "http://localhost.a.test",
            "http://127.0.0.1.a.test",
            "http://127.0.0.1@a.test",
            "https://user:secret@a.test",
            "ftp://localhost",
            "",
        ] {
            assert!(SafeUrl::parse(other).is_err(), "{other}");
        }
    }

    #[test]
    fn names_stay_in_their_segment() {
        let url = SafeUrl::constant("https://a.test/base/").join(["a/b?c#d", "é $1"]);
        assert_eq!(url.url().as_str(), "https://a.test/base/a%2Fb%3Fc%23d/%C3%A9%20$1");
    }
}
