//! A gateway made of the variables that configure the adapter's service, for a container with no project.

use serde_json::json;

use crate::base::Value;
use crate::config::GatewayConfig;
use crate::gateway::{Error, Gateway, Result};
use crate::warehouse::{Client, Profile};

const AUTOMATIC_WORKERS: usize = 16;

impl Gateway {
    /// `None` if the environment names no database. The credentials are the application's default ones.
    pub fn of_environment() -> Result<Option<Gateway>> {
        let Some(target) = target()? else { return Ok(None) };
        let (config, profile) = (GatewayConfig::require(&target)?, Profile::parse(&target));
        let client = Client::new(profile.map_err(|mut errors| errors.swap_remove(0))?)?;
        Gateway::new(config, client, AUTOMATIC_WORKERS).map(Some)
    }
}

/// The service account behind `CLOUDSQL_IAM_USER`.
pub fn account_from_environment() -> Option<String> {
    let user = variable("CLOUDSQL_IAM_USER")?;
    Some(match user.contains('@') {
        true if user.ends_with(".iam") => format!("{user}.gserviceaccount.com"),
        true => user,
        false => format!("{user}@{}.iam.gserviceaccount.com", project()?),
    })
}

fn target() -> Result<Option<Value>> {
    let mut gateway = match (variable("GATEWAY_URL"), variable("INSTANCE_CONNECTION_NAME")) {
        (Some(url), _) => json!({"url": url}),
        (None, Some(instance)) => {
            let missing =
                || Error::Invalid("INSTANCE_CONNECTION_NAME needs CLOUDSQL_IAM_USER".into());
            json!({
                "instance_connection_name": instance,
                "user": variable("CLOUDSQL_IAM_USER").ok_or_else(missing)?,
                "database": variable("CLOUDSQL_DATABASE"),
                "ip_type": variable("CLOUDSQL_IP_TYPE"),
                "api_endpoint": variable("CLOUDSQL_API_ENDPOINT"),
                "port": variable("CLOUDSQL_PORT"),
            })
        }
        (None, None) => return Ok(None),
    };
    gateway["schema_name"] = json!(variable("CLOUDSQL_SCHEMA"));
    gateway["lag_seconds"] = json!(variable("POOLER_LAG_SECONDS"));
    Ok(Some(Value::from(&json!({
        "type": "bigquery",
        "method": "oauth",
        "project": project(),
        // A profile must have one, and the pooler never uses it.
        "dataset": "unused",
        "location": variable("BQ_LOCATION").unwrap_or("US".into()),
        "api_endpoint": variable("BQ_API_ENDPOINT"),
        "gateway": gateway,
    }))))
}

fn project() -> Option<String> {
    let of_instance =
        || Some(variable("INSTANCE_CONNECTION_NAME")?.rsplitn(3, ':').nth(2)?.to_owned());
    variable("BQ_PROJECT").or_else(of_instance)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
