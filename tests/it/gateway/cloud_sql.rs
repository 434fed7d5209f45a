//! Cloud SQL, as a mock of its Admin API and a proxy that demands mutual TLS in front of PostgreSQL.

use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PublicKeyData,
    SignatureAlgorithm,
};
use rsa::pkcs8::SubjectPublicKeyInfoRef;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value as Json, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::DropGuard;

use super::google::{Google, ROBOT};
use super::service::on_machine;
use super::{Gate, Served, port};
use crate::support::stand_in::serve;
use crate::support::{RUNTIME, block_on, http};

struct Instance {
    admin: String,
    port: u16,
    /// The token that each certificate was asked for with.
    logins: Arc<Mutex<Vec<Json>>>,
    _serving: DropGuard,
}

struct RsaKey(Vec<u8>);

impl PublicKeyData for RsaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_RSA_SHA256
    }
}

fn named(common_name: &str, names: &[&str]) -> CertificateParams {
    let mut parameters =
        CertificateParams::new(names.iter().map(|it| it.to_string()).collect::<Vec<_>>()).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters
}

impl Instance {
    /// Its certificate has these names, and `settings` give its addresses.
    fn start(common_name: &str, names: &[&str], mut settings: Json) -> Instance {
        http();
        let mut authority = named("the instance's CA", &[]);
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = Arc::new(
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap(),
        );
        settings["serverCaCert"] = json!({"cert": authority.pem()});
        let (key, mut roots) = (KeyPair::generate().unwrap(), RootCertStore::empty());
        roots.add(authority.der().clone()).unwrap();
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap();
        let chain =
            vec![named(common_name, names).signed_by(&key, &authority).unwrap().der().clone()];
        let tls = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap();
        let tls = tls
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key.serialize_der().try_into().unwrap());
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap()));

        let (listener, postgres) = (block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), port());
        let port = listener.local_addr().unwrap().port();
        RUNTIME.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let accepted = acceptor.accept(socket);
                tokio::spawn(async move {
                    let mut database = TcpStream::connect(("127.0.0.1", postgres)).await?;
                    tokio::io::copy_bidirectional(&mut accepted.await?, &mut database).await
                });
            }
        });

        let logins = Arc::new(Mutex::new(Vec::new()));
        let seen = logins.clone();
        let sign = async move |axum::Json(asked): axum::Json<Json>| {
            seen.lock().push(asked["access_token"].clone());
            let der = SubjectPublicKeyInfoDer::from_pem_slice(
                asked["public_key"].as_str().unwrap().as_bytes(),
            )
            .unwrap();
            let key = RsaKey(
                SubjectPublicKeyInfoRef::try_from(&*der)
                    .unwrap()
                    .subject_public_key
                    .raw_bytes()
                    .to_vec(),
            );
            axum::Json(
                json!({"ephemeralCert": {"cert": named("a client", &[]).signed_by(&key, &authority).unwrap().pem()}}),
            )
        };
        let router = axum::Router::new()
            .route(
                "/sql/v1beta4/projects/p/instances/i/connectSettings",
                axum::routing::get(axum::Json(settings)),
            )
            .route(
                "/sql/v1beta4/projects/p/instances/i:generateEphemeralCert",
                axum::routing::post(sign),
            );
        let (admin, _serving) = serve(router);
        Instance { admin, port, logins, _serving }
    }
}

#[test]
fn an_instance_is_reached_by_each_kind_of_address_with_iam_login() {
    let (gate, google) = (Gate::new(), Google::start());
    let user = ROBOT.trim_end_matches(".gserviceaccount.com");
    gate.sql(&format!("create role \"{user}\" login superuser"));
    let mut gate =
        gate.setting("method", json!("service-account-json")).setting("keyfile_json", google.key());
    let ip = |kind: &str| json!({"ipAddresses": [{"type": kind, "ipAddress": "127.0.0.1"}]});
    let psc = json!({"dnsNames": [{"name": "localhost.", "connectionType": "PRIVATE_SERVICE_CONNECT", "dnsScope": "INSTANCE"}]});
    for (ip_type, instance, code, message) in [
        ("private", Instance::start("p:i", &[], ip("PRIVATE")), 0, "created"),
        ("public", Instance::start("p:i", &[], ip("PRIMARY")), 0, "exists"),
        ("psc", Instance::start("any", &["localhost"], psc), 0, "exists"),
        ("private", Instance::start("p:i", &[], ip("PRIMARY")), 1, "has no private address"),
        ("private", Instance::start("p:other", &[], ip("PRIVATE")), 1, "certificate"),
    ] {
        let block = json!({
            "instance_connection_name": "p:region:i", "database": gate.database, "ip_type": ip_type,
            "api_endpoint": instance.admin, "port": instance.port,
        });
        gate = gate.setting("gateway", json!({"cloudsql": block}));
        gate.run("gateway ensure").exits(code).says(message);
        assert_eq!(*instance.logins.lock(), ["https://www.googleapis.com/auth/sqlservice.login"]);
    }
    assert_eq!(
        gate.sql("select distinct tableowner from pg_tables where schemaname = 'public'"),
        user
    );

    let (instance, mut command) = (
        Instance::start("p:i", &[], ip("PRIVATE")),
        gate.command(&["gateway", "serve", "--port", "0"]),
    );
    on_machine(&mut command, &gate, &google).envs([
        ("INSTANCE_CONNECTION_NAME", "p:region:i"),
        ("CLOUDSQL_IAM_USER", user),
        ("CLOUDSQL_DATABASE", &gate.database),
        ("CLOUDSQL_SCHEMA", "served"),
        ("CLOUDSQL_API_ENDPOINT", &instance.admin),
        ("CLOUDSQL_PORT", &instance.port.to_string()),
        ("BQ_API_ENDPOINT", gate.stand_in.endpoint()),
    ]);
    assert_eq!(Served::start(command).post("/v1/tables/register", gate.relation("t")).0, 200);
    assert_eq!(gate.sql("select table_name from served.change_tracking_registry"), "t");
    assert_eq!(*instance.logins.lock(), ["machine"]);
}
