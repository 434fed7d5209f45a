//! Reaches a Cloud SQL instance as its connectors do: the Admin API gives the address and signs a
//! short-lived certificate that carries our identity, and PostgreSQL is spoken inside mutual TLS.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::Method;
use rsa::pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use serde_json::{Value as Json, json};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, OnceCell};
use tokio_postgres::config::SslMode;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;

use super::database::drive;
use super::google::Api;
use super::{Error, Result};
use crate::config::{Instance, IpType};
use crate::warehouse::{Client, install_crypto};

pub(super) struct Dialer {
    instance: Instance,
    client: Client,
    admin: Api,
    key: OnceCell<Key>,
    pass: Mutex<Option<Arc<Pass>>>,
}

struct Key {
    private: PrivateKeyDer<'static>,
    public_pem: String,
}

/// All that a connection needs, for as long as its certificate and its token last.
struct Pass {
    host: String,
    server_name: ServerName<'static>,
    user: String,
    tls: Arc<ClientConfig>,
    renew_at: Instant,
}

/// Accepts a certificate of the instance's CA that has its DNS name or, as older ones do, its id.
#[derive(Debug)]
struct InstanceVerifier {
    by_name: Arc<WebPkiServerVerifier>,
    common_name: String,
}

const ADMIN_SCOPE: &str = "https://www.googleapis.com/auth/sqlservice.admin";
const LOGIN_SCOPE: &str = "https://www.googleapis.com/auth/sqlservice.login";
const RENEWAL_MARGIN: Duration = Duration::from_secs(240);
/// For a token of unknown age. The metadata server replaces those with under five minutes left.
const SHORTEST_TOKEN: Duration = Duration::from_secs(180);

impl Dialer {
    pub fn new(instance: Instance, client: Client) -> Result<Dialer> {
        let admin = Api::new(&instance.api_endpoint)?;
        Ok(Dialer { instance, client, admin, key: OnceCell::new(), pass: Mutex::default() })
    }

    pub async fn connect(&self) -> Result<tokio_postgres::Client> {
        let pass = {
            let mut held = self.pass.lock().await;
            let fresh = match held.take().filter(|pass| pass.renew_at > Instant::now()) {
                Some(pass) => pass,
                None => Arc::new(self.new_pass().await?),
            };
            held.insert(fresh).clone()
        };
        let connected = self.dial(&pass).await;
        // The instance may have a new address or a new CA.
        if connected.is_err() {
            self.pass.lock().await.take_if(|held| Arc::ptr_eq(held, &pass));
        }
        connected
    }

    async fn dial(&self, pass: &Pass) -> Result<tokio_postgres::Client> {
        let stream = async {
            let socket = TcpStream::connect((&*pass.host, self.instance.port)).await?;
            socket.set_nodelay(true)?;
            tokio_rustls::TlsConnector::from(pass.tls.clone())
                .connect(pass.server_name.clone(), socket)
                .await
        };
        let stream = stream.await.map_err(|error| {
            self.failed(format_args!("cannot be reached at {}: {error}", pass.host))
        })?;
        let mut config = tokio_postgres::Config::new();
        config.user(&pass.user).dbname(&self.instance.database).ssl_mode(SslMode::Disable);
        Ok(drive(config.connect_raw(stream, tokio_postgres::NoTls).await?))
    }

    async fn new_pass(&self) -> Result<Pass> {
        let Instance { project, name, .. } = &self.instance;
        let user = self.user().await?;
        let call = |method, rest: &[&str]| {
            self.admin.request(
                method,
                &[&["sql", "v1beta4", "projects", project, "instances"], rest].concat(),
            )
        };
        let (key, (admin_token, _), (login_token, token_renewal)) = tokio::try_join!(
            self.key.get_or_try_init(Key::generate),
            async { Ok(self.client.access_token(ADMIN_SCOPE).await?) },
            async { Ok(self.client.access_token(LOGIN_SCOPE).await?) },
        )?;
        let signing = call(Method::POST, &[&format!("{name}:generateEphemeralCert")])?
            .json(&json!({"public_key": key.public_pem, "access_token": login_token}));
        let (settings, signed) = tokio::try_join!(
            self.admin
                .send(call(Method::GET, &[name, "connectSettings"])?.bearer_auth(&admin_token)),
            self.admin.send(signing.bearer_auth(&admin_token)),
        )?;
        let chain = certificates(&signed["ephemeralCert"]);
        let leaf = chain.first().and_then(|der| x509_cert::Certificate::from_der(der).ok());
        let expiry = leaf
            .ok_or_else(|| self.failed("gave no certificate"))?
            .tbs_certificate
            .validity
            .not_after;
        let left =
            expiry.to_unix_duration().saturating_sub(Timestamp::now().as_duration().unsigned_abs());
        let renew_at = Instant::now() + left.saturating_sub(RENEWAL_MARGIN);
        let (host, server_name) = self.address(&settings)?;
        let tls = self
            .tls(&settings, chain, key)
            .map_err(|error| self.failed(format_args!("has unusable certificates: {error}")))?;
        let renew_at = renew_at.min(token_renewal.unwrap_or(Instant::now() + SHORTEST_TOKEN));
        Ok(Pass { host, server_name, user, tls: Arc::new(tls), renew_at })
    }

    async fn user(&self) -> Result<String> {
        let user = match &self.instance.user {
            Some(user) => Some(user.clone()),
            None => self.client.service_account().await,
        };
        let message =
            "`cloudsql` needs a `user`, since the credentials are not a service account's";
        let user = user.ok_or_else(|| Error::Invalid(message.into()))?;
        Ok(user.trim_end_matches(".gserviceaccount.com").to_owned())
    }

    /// The host to dial, and the name that its certificate should have.
    fn address(&self, settings: &Json) -> Result<(String, ServerName<'static>)> {
        let items = |key: &str| settings[key].as_array().into_iter().flatten();
        let ip =
            |kind: &str| items("ipAddresses").find(|it| it["type"] == kind)?["ipAddress"].as_str();
        let psc = items("dnsNames").find(|it| {
            it["connectionType"] == "PRIVATE_SERVICE_CONNECT" && it["dnsScope"] == "INSTANCE"
        });
        let dns_name =
            psc.or(items("dnsNames").next()).map_or(&settings["dnsName"], |it| &it["name"]);
        let dns_name = dns_name
            .as_str()
            .map(|name| name.trim_end_matches('.'))
            .filter(|name| !name.is_empty());
        let (host, kind) = match self.instance.ip_type {
            IpType::Private => (ip("PRIVATE"), "private"),
            IpType::Public => (ip("PRIMARY"), "public"),
            IpType::Psc => (
                dns_name.filter(|_| psc.is_some() || settings["pscEnabled"] == true),
                "Private Service Connect",
            ),
        };
        let host = host.ok_or_else(|| {
            self.failed(format_args!(
                "has no {kind} address\nhelp: set `ip_type` to a kind that it has"
            ))
        })?;
        let server_name = ServerName::try_from(dns_name.unwrap_or(host).to_owned());
        Ok((host.to_owned(), server_name.map_err(|_| self.failed("has an invalid address"))?))
    }

    fn tls(
        &self,
        settings: &Json,
        chain: Vec<CertificateDer<'static>>,
        key: &Key,
    ) -> anyhow::Result<ClientConfig> {
        install_crypto();
        let provider =
            rustls::crypto::CryptoProvider::get_default().expect("it is installed").clone();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&settings["serverCaCert"]));
        let verifier = InstanceVerifier {
            by_name: WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()?,
            common_name: format!("{}:{}", self.instance.project, self.instance.name),
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(builder.with_client_auth_cert(chain, key.private.clone_key())?)
    }

    fn failed(&self, problem: impl std::fmt::Display) -> Error {
        let Instance { project, name, .. } = &self.instance;
        Error::Unavailable(format!("the Cloud SQL instance {project}:{name} {problem}"))
    }
}

impl Key {
    async fn generate() -> Result<Key> {
        let generate = || -> anyhow::Result<Key> {
            let key = rsa::PrivateKey::new(&mut getrandom::SysRng, 2048)?;
            let private = PrivateKeyDer::Pkcs8(key.to_pkcs8_der()?.as_bytes().to_vec().into());
            Ok(Key { private, public_pem: key.to_public_key().to_public_key_pem(LineEnding::LF)? })
        };
        let key =
            tokio::task::spawn_blocking(generate).await.unwrap_or_else(|error| Err(error.into()));
        key.map_err(|error| {
            Error::Unavailable(format!("could not make a key for Cloud SQL: {error}"))
        })
    }
}

fn certificates(resource: &Json) -> Vec<CertificateDer<'static>> {
    let pem = resource["cert"].as_str().unwrap_or_default();
    CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()
}

impl InstanceVerifier {
    fn has_common_name(&self, certificate: &CertificateDer<'_>) -> bool {
        let Ok(certificate) = x509_cert::Certificate::from_der(certificate) else { return false };
        let mut attributes =
            certificate.tbs_certificate.subject.0.iter().flat_map(|it| it.0.iter());
        attributes
            .any(|it| it.oid == COMMON_NAME && it.value.value() == self.common_name.as_bytes())
    }
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for InstanceVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        // The name is checked last, so this error says that the chain is good.
        match self.by_name.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.has_common_name(leaf) => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.by_name.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.by_name.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_name.supported_verify_schemes()
    }
}
