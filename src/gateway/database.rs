//! Connections to PostgreSQL: a small pool, and the sessions that hold a table's lock.
//!
//! A connection that may hold a lock goes back to the pool only after it has let go. Otherwise it is
//! closed, which frees the lock, so neither a dropped future nor a killed process leaves one behind.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use md5::{Digest, Md5};
use parking_lot::Mutex;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::cloud_sql::Dialer;
use super::{Error, Result};
use crate::config::{Server, is_loopback};
use crate::warehouse::{self, describe, install_crypto};

pub(super) struct Connections {
    route: Route,
    schema: String,
    idle: Mutex<Vec<(Client, Instant)>>,
    open: Semaphore,
    locks: Semaphore,
}

enum Route {
    Direct(Box<Config>, OnceCell<MakeRustlsConnect>),
    CloudSql(Box<Dialer>),
}

pub(super) struct Connection<'a> {
    client: Option<Client>,
    pool: &'a Connections,
    lock: Option<(i64, SemaphorePermit<'a>)>,
    _permit: SemaphorePermit<'a>,
}

/// The smallest Cloud SQL instance allows 25 connections. Some are kept for what waits on no lock.
const MAX_CONNECTIONS: usize = 20;
const MAX_LOCKS: usize = 16;
/// A frozen container or a NAT can lose a connection without a word.
const MAX_IDLE: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

impl Connections {
    pub fn new(server: Server, schema: String, client: &warehouse::Client) -> Result<Connections> {
        let route = match server {
            Server::Url(config) => Route::Direct(config, OnceCell::new()),
            Server::CloudSql(instance) => {
                Route::CloudSql(Dialer::new(instance, client.clone())?.into())
            }
        };
        let (open, locks) = (Semaphore::new(MAX_CONNECTIONS), Semaphore::new(MAX_LOCKS));
        Ok(Connections { route, schema, idle: Mutex::default(), open, locks })
    }

    /// The schema as a quoted identifier. Its name has been checked to hold no quote.
    pub fn schema(&self) -> String {
        format!("\"{}\"", self.schema)
    }

    pub async fn get(&self) -> Result<Connection<'_>> {
        let permit = self.open.acquire().await.expect("it is never closed");
        let reused = {
            let mut idle = self.idle.lock();
            idle.retain(|(client, since)| !client.is_closed() && since.elapsed() < MAX_IDLE);
            idle.pop()
        };
        let client =
            match reused {
                Some((client, _)) => client,
                None => tokio::time::timeout(CONNECT_TIMEOUT, self.connect()).await.map_err(
                    |_| Error::Unavailable("the gateway's database did not answer in time".into()),
                )??,
            };
        Ok(Connection { client: Some(client), pool: self, lock: None, _permit: permit })
    }

    /// Waits for the advisory lock of `name`.
    pub async fn lock(&self, name: &str) -> Result<Connection<'_>> {
        let permit = self.locks.acquire().await.expect("it is never closed");
        let (mut connection, key) = (self.get().await?, lock_key(name));
        connection.lock = Some((key, permit));
        connection.execute("SELECT pg_advisory_lock($1)", &[&key]).await?;
        Ok(connection)
    }

    async fn connect(&self) -> Result<Client> {
        let client = match &self.route {
            Route::CloudSql(dialer) => dialer.connect().await?,
            Route::Direct(config, _) if is_plain(config) => drive(config.connect(NoTls).await?),
            // `prefer` would let anyone on the way ask for the password in the clear.
            Route::Direct(config, tls) => {
                let tls = tls.get_or_try_init(async || system_tls()).await?.clone();
                drive(config.clone().ssl_mode(SslMode::Require).connect(tls).await?)
            }
        };
        // The columns' defaults take the time in the session's zone.
        let settings = format!("SET TIME ZONE 'UTC'; SET search_path TO {}", self.schema());
        client.batch_execute(&settings).await?;
        Ok(client)
    }
}

impl Connection<'_> {
    pub async fn unlock(mut self) {
        if let Some((key, _)) = self.lock
            && self.execute("SELECT pg_advisory_unlock($1)", &[&key]).await.is_ok()
        {
            self.lock = None;
        }
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        if let Some(client) = self.client.take().filter(|_| self.lock.is_none()) {
            self.pool.idle.lock().push((client, Instant::now()));
        }
    }
}

impl Deref for Connection<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().expect("only `drop` takes it")
    }
}

impl DerefMut for Connection<'_> {
    fn deref_mut(&mut self) -> &mut Client {
        self.client.as_mut().expect("only `drop` takes it")
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Error {
        match error.as_db_error() {
            // A text that is too long for its column, and the like.
            Some(refusal) if refusal.code().code().starts_with("22") => {
                Error::Invalid(refusal.message().to_owned())
            }
            Some(refusal) => Error::Unavailable(format!(
                "the gateway's database answered: {}",
                refusal.message()
            )),
            None => {
                Error::Unavailable(format!("the gateway's database failed: {}", describe(&error)))
            }
        }
    }
}

/// Runs a connection for as long as its client lives. Its errors reach the client.
pub(super) fn drive<C: Future<Output: Send> + Send + 'static>(
    (client, connection): (Client, C),
) -> Client {
    tokio::spawn(connection);
    client
}

/// What the Python adapter computes in SQL.
pub(super) fn lock_key(name: &str) -> i64 {
    let digest = Md5::digest(name);
    i64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn is_plain(config: &Config) -> bool {
    let is_remote = |host: &Host| matches!(host, Host::Tcp(name) if !is_loopback(name));
    let is_local = !config.get_hosts().iter().any(is_remote)
        && config.get_hostaddrs().iter().all(|it| it.is_loopback());
    match config.get_ssl_mode() {
        SslMode::Disable => true,
        SslMode::Prefer => is_local,
        _ => false,
    }
}

fn system_tls() -> Result<MakeRustlsConnect> {
    install_crypto();
    let config = rustls::ClientConfig::with_platform_verifier();
    config
        .map(MakeRustlsConnect::new)
        .map_err(|error| Error::Unavailable(format!("could not set up TLS: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_is_the_adapter_s() {
        assert_eq!(lock_key("`p`.`d`.`t`"), 1870316610175291625);
    }

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        let is_plain = |url: &str| is_plain(&format!("postgres://me@{url}").parse().unwrap());
        assert!(
            ["localhost/d", "[::1]/d", "%2Frun/d", "a.test/d?sslmode=disable"]
                .into_iter()
                .all(is_plain)
        );
        assert!(
            !["a.test/d", "localhost,a.test/d", "localhost/d?sslmode=require"]
                .into_iter()
                .any(is_plain)
        );
    }
}
