//! The `gateway` block of a target. No message repeats a value, since a URL may hold a password.

use std::str::FromStr;
use std::time::Duration;

use super::Parsed;
use super::reader::Reader;
use crate::base::{Code, Diagnostic, Span, Value};
use crate::project::Node;

#[derive(Debug, Clone)]
pub struct GatewayConfig {
    pub database: Option<Database>,
    /// Without a trailing slash.
    pub pooler_url: Option<String>,
    /// How far behind BigQuery's clock the change history is read.
    pub lag: Duration,
}

#[derive(Debug, Clone)]
pub struct Database {
    pub server: Server,
    /// In lower case, as PostgreSQL reads it from the Python adapter.
    pub schema: String,
    pub init_on_connect: bool,
    pub auto_migrate: bool,
}

#[derive(Debug, Clone)]
pub enum Server {
    /// Its `Debug` hides the password.
    Url(Box<tokio_postgres::Config>),
    CloudSql(Instance),
}

#[derive(Debug, Clone)]
pub struct Instance {
    pub project: String,
    pub name: String,
    pub database: String,
    /// By default that of the credentials' service account.
    pub user: Option<String>,
    pub ip_type: IpType,
    /// The Cloud SQL Admin API.
    pub api_endpoint: String,
    pub port: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IpType {
    Private,
    Public,
    Psc,
}

const TRACKING_KEY: &str = "enable_changetracking";
const INSTANCE: [&str; 2] = ["instance_connection_name", "instance"];
const OWN_KEYS: [&str; 5] = ["url", "cloudsql", "pooler_url", "poolerUrl", "lag_seconds"];
const DATABASE_KEYS: [&str; 4] = ["schema_name", "schema", "init_on_connect", "auto_migrate"];
const INSTANCE_KEYS: [&str; 8] =
    [INSTANCE[0], INSTANCE[1], "database", "user", "ip_type", "driver", "api_endpoint", "port"];

impl GatewayConfig {
    /// `target` is the rendered mapping of `profiles.yml`. One with no `gateway` has no findings.
    pub fn parse(target: &Value) -> Parsed<GatewayConfig> {
        let mut reader = Reader::default();
        let config = reader.mapping(target, "gateway").map(|block| {
            let block = without_blanks(block);
            let nested = reader.mapping(&block, "cloudsql").map(without_blanks);
            let keys = [&DATABASE_KEYS[..], &INSTANCE_KEYS].concat();
            match &nested {
                Some(nested) => {
                    reader.warn_of_unknown_keys(&block, "gateway", &OWN_KEYS);
                    reader.warn_of_unknown_keys(nested, "cloudsql", &keys);
                }
                None => {
                    reader.warn_of_unknown_keys(&block, "gateway", &[&OWN_KEYS[..], &keys].concat())
                }
            }
            let sources = ["url", "cloudsql", INSTANCE[0], INSTANCE[1]];
            reader.exclusive(Code::Profile, &block, &sources, |it| !it.is_null());
            let has = |keys: &[&str]| keys.iter().any(|key| block.get(key).is_some());
            if !has(&sources) && !has(&["pooler_url", "poolerUrl"]) {
                let span = target.entry("gateway").map_or(block.span, |(key, _)| key.span);
                let finding = Diagnostic::new(
                    Code::MissingKey,
                    span,
                    "`gateway` names no database and no service",
                );
                reader.report(finding.help("add `url`, `cloudsql` or `pooler_url`"));
            }
            let lag = reader.printed::<u32>(&block, "lag_seconds", "a whole number from 0 up");
            GatewayConfig {
                database: has(&sources)
                    .then(|| Database::parse(&mut reader, &block, nested.as_ref()))
                    .flatten(),
                pooler_url: web_address(&mut reader, &block, &["pooler_url", "poolerUrl"]),
                lag: Duration::from_secs(lag.unwrap_or(0).into()),
            }
        });
        reader.finish(config)
    }

    /// The config of a gateway that is about to be used.
    pub fn require(target: &Value) -> Result<GatewayConfig, Diagnostic> {
        let Parsed { config, findings, unknown } = GatewayConfig::parse(target);
        let unknown = unknown.map(|span| {
            Diagnostic::new(
                Code::Profile,
                span,
                "the target's `gateway` needs a variable that is not set",
            )
        });
        findings.into_iter().find(Diagnostic::is_error).or(unknown).map_or(Ok(()), Err)?;
        config.ok_or_else(|| {
            Diagnostic::new(Code::Profile, Span::NOWHERE, "the target has no `gateway`")
                .help("add one to profiles.yml, with `url`, `cloudsql` or `pooler_url`")
        })
    }

    /// For `--local`. The emulator's tables have the names of the real ones, so its checkpoints get a
    /// schema of their own, and no service is asked.
    pub fn for_emulator(self) -> GatewayConfig {
        let database =
            self.database.map(|it| Database { schema: format!("{:.57}_local", it.schema), ..it });
        GatewayConfig { database, pooler_url: None, lag: Duration::ZERO }
    }
}

impl Database {
    fn parse(reader: &mut Reader, block: &Value, nested: Option<&Value>) -> Option<Database> {
        let own = nested.unwrap_or(block);
        let server = match block.get("url") {
            Some(_) => {
                let help = "write `postgresql://USER:PASSWORD@HOST:PORT/DATABASE`; `sslmode` is `disable`, `prefer` or `require`";
                converted(reader, block, &["url"], "a PostgreSQL URL", help, |text| {
                    let url = tokio_postgres::Config::from_str(text).ok();
                    url.filter(|url| !url.get_hosts().is_empty()).map(|url| Server::Url(url.into()))
                })
            }
            // That has been reported, or is unknown.
            None if nested.is_none() && block.get("cloudsql").is_some() => None,
            None => Instance::parse(reader, own).map(Server::CloudSql),
        };
        let help = "use at most 63 letters, digits and underscores";
        let schema =
            converted(reader, own, &DATABASE_KEYS[..2], "the name of a schema", help, |text| {
                let is_plain =
                    text.len() < 64 && text.chars().all(|c| c.is_alphanumeric() || c == '_');
                is_plain.then(|| text.to_ascii_lowercase())
            });
        let [init_on_connect, auto_migrate] = ["init_on_connect", "auto_migrate"]
            .map(|key| reader.printed(own, key, "`true` or `false`").unwrap_or(true));
        Some(Database {
            server: server?,
            schema: schema.unwrap_or("public".into()),
            init_on_connect,
            auto_migrate,
        })
    }
}

impl Instance {
    fn parse(reader: &mut Reader, block: &Value) -> Option<Instance> {
        let help = "write `PROJECT:REGION:INSTANCE`";
        if INSTANCE.iter().all(|key| block.get(key).is_none()) {
            let message = "`cloudsql` has no `instance_connection_name`";
            reader.report(Diagnostic::new(Code::MissingKey, block.span, message).help(help));
        }
        let connection = converted(reader, block, &INSTANCE, "a connection name", help, |text| {
            // The project may have a domain and a colon before it.
            let [name, _region, project] = text.rsplitn(3, ':').collect::<Vec<_>>()[..] else {
                return None;
            };
            text.split(':')
                .all(|part| !part.is_empty())
                .then(|| (project.to_owned(), name.to_owned()))
        });
        let help = "write `private`, `public` or `psc`";
        let ip_type = converted(reader, block, &["ip_type"], "a kind of address", help, |text| {
            let kinds =
                [("private", IpType::Private), ("public", IpType::Public), ("psc", IpType::Psc)];
            kinds
                .into_iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(text))
                .map(|(_, kind)| kind)
        });
        let [database, user] =
            ["database", "user"].map(|key| reader.string(block, key).map(Value::to_string));
        let api_endpoint = web_address(reader, block, &["api_endpoint"]);
        let port = reader.printed(block, "port", "a port number");
        connection.map(|(project, name)| Instance {
            project,
            name,
            database: database.unwrap_or("metadata".into()),
            user,
            ip_type: ip_type.unwrap_or(IpType::Private),
            api_endpoint: api_endpoint.unwrap_or("https://sqladmin.googleapis.com".into()),
            port: port.unwrap_or(3307),
        })
    }
}

/// Whether a host's name or address means this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
}

/// Whether a model's or a source's config, or its `meta`, has `enable_changetracking`.
pub fn is_tracked(node: &Node) -> bool {
    let of_meta = |meta: Option<&Value>| meta?.get(TRACKING_KEY).cloned();
    let flag = (node.config.get(TRACKING_KEY).cloned())
        .or_else(|| of_meta(node.config.get("meta")))
        .or_else(|| of_meta(node.properties.get("meta")));
    let has_table = !matches!(node.config.materialized(), Some("view" | "ephemeral" | "script"));
    has_table
        && flag.is_some_and(|flag| {
            ["true", "1", "yes"].contains(&flag.to_string().to_lowercase().trim())
        })
}

/// `env_var` gives empty text for what is meant to be absent.
fn without_blanks(block: &Value) -> Value {
    let entries = block.entries().iter().filter(|(_, value)| value.as_str() != Some(""));
    Value::map(entries.cloned()).at(block.span)
}

/// The text of the first of `keys` that is set, converted; if that fails, it is not `expected`.
fn converted<T>(
    reader: &mut Reader,
    block: &Value,
    keys: &[&str],
    expected: &str,
    help: &str,
    convert: impl FnOnce(&str) -> Option<T>,
) -> Option<T> {
    let key = keys.iter().find(|key| block.get(key).is_some())?;
    let value = reader.string(block, key)?;
    let converted = convert(value.as_str()?.trim());
    if converted.is_none() {
        let message = format!("`{key}` is not {expected}");
        reader.report(Diagnostic::new(Code::InvalidValue, value.span, message).help(help));
    }
    converted
}

fn web_address(reader: &mut Reader, block: &Value, keys: &[&str]) -> Option<String> {
    let help = "write an `https://` URL; `http://` is for localhost only";
    converted(reader, block, keys, "an address that a token may be sent to", help, |text| {
        let url = url::Url::parse(text)
            .ok()
            .filter(|url| url.username().is_empty() && url.password().is_none())?;
        let is_safe =
            url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url.host_str()?));
        is_safe.then(|| text.trim_end_matches('/').to_owned())
    })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::project::yaml;

    fn parse(block: &str) -> Parsed<GatewayConfig> {
        GatewayConfig::parse(&yaml::parse_mapping(&format!("gateway: {block}")).unwrap())
    }

    #[test]
    fn the_adapter_s_spellings_mean_the_same() {
        for block in [
            "{cloudsql: {instance: 'a.com:p:r:i', schema: Meta, ip_type: PSC, driver: pg8000}, poolerUrl: 'https://a.test//'}",
            "{instance_connection_name: 'a.com:p:r:i', schema_name: meta, ip_type: psc, user: '', pooler_url: 'https://a.test'}",
        ] {
            let Parsed { config, findings, .. } = parse(block);
            let GatewayConfig { database, pooler_url, .. } = config.unwrap();
            let Some(Database { server: Server::CloudSql(it), schema, .. }) = database else {
                panic!("{block}")
            };
            assert_eq!(findings, []);
            assert_eq!(
                [&*it.project, &it.name, &it.database, &schema],
                ["a.com:p", "i", "metadata", "meta"]
            );
            assert_eq!(
                (it.ip_type, it.user, pooler_url.as_deref()),
                (IpType::Psc, None, Some("https://a.test"))
            );
        }
    }

    #[test]
    fn mistakes_are_named_without_their_values() {
        for (block, expected) in [
            ("{}", "`gateway` names no database and no service"),
            ("{cloudsql: {user: a}}", "`cloudsql` has no `instance_connection_name`"),
            ("{instance: 'p:i'}", "`instance` is not a connection name"),
            ("{instance: 'p:r:i', ip_type: vpn}", "`ip_type` is not a kind of address"),
            ("{url: 'mysql://me:secret@h/d'}", "`url` is not a PostgreSQL URL"),
            ("{url: 'postgres://h/d', schema: 'a;b'}", "`schema` is not the name of a schema"),
            (
                "{url: 'postgres://h/d', cloudsql: {instance: 'p:r:i'}}",
                "`cloudsql` and `url` exclude each other",
            ),
            (
                "{url: 'postgres://h/d', shema: a}",
                "`gateway` has no key `shema`, so this is ignored",
            ),
            (
                "{pooler_url: 'http://a.test'}",
                "`pooler_url` is not an address that a token may be sent to",
            ),
        ] {
            assert_eq!(parse(block).findings.iter().map(|it| &it.message).join("; "), expected);
        }
    }
}
