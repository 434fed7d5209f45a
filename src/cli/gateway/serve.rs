//! `gateway serve`.

use std::net::{AddrParseError, IpAddr, Ipv4Addr};

use clap::Args;
use clap::builder::BoolishValueParser;
use tokio::net::TcpListener;

use super::{fail, open, workers};
use crate::cli::arguments::{LocalArgument, ProjectArguments};
use crate::cli::{Outcome, engine, print, runtime};
use crate::config::PoolSize;
use crate::gateway::{
    self, Access, Callers, DEFAULT_GROUP, Error, GOOGLE_KEYS, Gateway, Service, Settings,
};

/// The database is that of INSTANCE_CONNECTION_NAME or GATEWAY_URL, or else of the project's target.
#[derive(Args)]
pub(in crate::cli) struct Arguments {
    /// The address to listen on; beyond loopback, callers must be checked
    #[arg(long, env = "POOLER_HOST", default_value = "127.0.0.1", value_parser = address)]
    host: IpAddr,
    /// 0 takes a free one
    #[arg(long, env = "PORT", default_value_t = 8080)]
    port: u16,
    /// Verify Google ID tokens for this audience, which is the clients' `pooler_url`
    #[arg(
        long,
        env = "POOLER_AUDIENCE",
        value_name = "URL",
        value_delimiter = ',',
        requires = "allow"
    )]
    audience: Vec<String>,
    /// A caller to admit, or `@domain` for all of one
    #[arg(
        long,
        env = "POOLER_ALLOW",
        value_name = "EMAIL",
        value_delimiter = ',',
        requires = "audience"
    )]
    allow: Vec<String>,
    /// Also accept people's tokens that were issued to this OAuth client
    #[arg(long, env = "OAUTH_CLIENT_ID", value_name = "ID")]
    oauth_client_id: Option<String>,
    /// Verify nothing, since a proxy such as Cloud Run's IAM or IAP checks callers
    #[arg(long, env = "POOLER_TRUST_PROXY", value_parser = BoolishValueParser::new())]
    trust_proxy: bool,
    /// Tables at once, for a request that does not say
    #[arg(long, env = "WORKER_POOL_SIZE", value_name = "N", default_value = "8", allow_negative_numbers = true, value_parser = workers)]
    workers: PoolSize,
    /// The schedule group, for a request that names none
    #[arg(long, env = "SCHEDULE_GROUP", default_value = DEFAULT_GROUP)]
    group: String,
    /// The account that missing permissions are shown for [default: the service's own]
    #[arg(long, env = "POOLER_SA_EMAIL", value_name = "EMAIL")]
    account: Option<String>,
    /// Where the keys that sign ID tokens are
    #[arg(long, env = "POOLER_KEYS_URL", value_name = "URL", default_value = GOOGLE_KEYS, hide_short_help = true)]
    keys_url: String,
    /// Where projects' IAM policies are
    #[arg(
        long,
        value_name = "URL",
        default_value = "https://cloudresourcemanager.googleapis.com",
        hide_short_help = true
    )]
    resource_manager_url: String,
    #[command(flatten)]
    local: LocalArgument,
    #[command(flatten)]
    project: ProjectArguments,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    let Arguments { host, port, audience, allow, workers, group, local, project, .. } = arguments;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let audiences = audience.into_iter().chain(given(arguments.oauth_client_id)).collect();
    let callers = (!allow.is_empty()).then(|| Callers::new(audiences, allow, &arguments.keys_url));
    let access =
        callers.transpose().and_then(|callers| Access::on(host, callers, arguments.trust_proxy));
    let settings = Settings {
        access: access.map_err(fail)?,
        workers,
        group,
        account: given(arguments.account).or_else(gateway::account_from_environment),
        resource_manager: arguments.resource_manager_url,
        log: |line| print(line),
    };
    let engine = engine(local.local, |_| {});
    // The session keeps the emulator running.
    let (gateway, _session) =
        match Gateway::of_environment().map_err(fail)?.filter(|_| !local.local) {
            Some(gateway) => (gateway, None),
            None => {
                let session = open(&project, &engine)?;
                (session.gateway().map_err(fail)?.clone(), Some(session))
            }
        };
    let serve = async {
        let failed =
            |error| Error::Unavailable(format!("cannot serve on {host}, port {port}: {error}"));
        let service = Service::start(&gateway, settings).await?;
        let listener = TcpListener::bind((host, port)).await.map_err(failed)?;
        print(format_args!("Listening on http://{}", listener.local_addr().map_err(failed)?));
        service.serve(listener, engine.cancel.clone()).await.map_err(failed)
    };
    runtime().block_on(serve).map_err(fail)
}

fn address(text: &str) -> Result<IpAddr, AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}
