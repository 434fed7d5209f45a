//! A target of `profiles.yml`, parsed. No message repeats a value, since any of them may be a secret.

mod credentials;
mod reader;

use std::time::Duration;

use self::reader::Reader;
use super::auth::{self, Credentials, Source};
use super::transport::SafeUrl;
use crate::base::{Diagnostic, Value};

/// A target of `profiles.yml`, parsed. Its `Debug` shows no secret.
#[derive(Debug, Clone)]
pub struct Profile {
    /// How many times a failed job may be run again.
    pub job_retries: u32,
    pub location: Option<String>,
    /// Whether each job's link is logged without `--debug`.
    pub logs_job_links: bool,
    pub(super) project: Option<String>,
    pub(super) dataset: Option<String>,
    pub(super) execution_project: Option<String>,
    pub(super) quota_project: Option<String>,
    pub endpoint: SafeUrl,
    /// The Storage APIs, where `endpoint` is not Google's.
    pub(super) storage_endpoint: Option<SafeUrl>,
    pub(super) credentials: Credentials,
    pub(super) is_batch: bool,
    pub(super) maximum_bytes_billed: Option<u64>,
    pub(super) reservation: Option<String>,
    pub(super) creation_timeout: Duration,
    pub(super) execution_timeout: Duration,
    pub(super) retry_deadline: Option<Duration>,
    /// A key whose value cannot be known offline. That is no error, until we connect.
    pub(super) unknown_value: Option<&'static str>,
}

impl Profile {
    /// `output` is the target's rendered mapping. Keys that we do not use are no error.
    pub fn parse(output: &Value) -> Result<Profile, Vec<Diagnostic>> {
        if output.as_map().is_none() {
            return Err(vec![output.mismatch("the target", "a mapping")]);
        }
        let reader = Reader::new(output);
        reader.choice("type", &["bigquery"]);
        reader.require(DATASET, "add `dataset:` with the dataset that models are built in");
        let defaults = Profile::defaults();
        let positive = |keys| reader.seconds(keys).filter(|time| !time.is_zero());
        let profile = Profile {
            job_retries: (reader.count(&["job_retries", "retries"]))
                .map_or(defaults.job_retries, |count| count.try_into().unwrap_or(u32::MAX)),
            location: reader.text(&["location"]),
            logs_job_links: reader.flag("job_link_info_level_log").unwrap_or(false),
            project: reader.text(&["project", "database"]),
            dataset: reader.text(DATASET),
            execution_project: reader.text(&["execution_project"]),
            quota_project: reader.text(&["quota_project"]),
            endpoint: reader.url("api_endpoint").unwrap_or(defaults.endpoint),
            storage_endpoint: reader.url("storage_endpoint"),
            credentials: credentials::parse(&reader),
            is_batch: reader.choice("priority", &["interactive", "batch"]) == Some("batch"),
            maximum_bytes_billed: reader.count(&["maximum_bytes_billed"]).filter(|&it| it > 0),
            reservation: reservation(&reader),
            creation_timeout: positive(&["job_creation_timeout_seconds"])
                .unwrap_or(defaults.creation_timeout),
            execution_timeout: positive(&["job_execution_timeout_seconds", "timeout_seconds"])
                .unwrap_or(defaults.execution_timeout),
            retry_deadline: reader.seconds(&["job_retry_deadline_seconds"]),
            unknown_value: None,
        };
        reader.finish().map(|unknown_value| Profile { unknown_value, ..profile })
    }

    /// For the emulator: no credentials.
    pub fn local(endpoint: &str, project: &str) -> Profile {
        let profile = Profile { project: Some(project.to_owned()), ..Profile::defaults() };
        match SafeUrl::parse(endpoint) {
            Ok(endpoint) => Profile { endpoint, ..profile },
            Err(_) => Profile { unknown_value: Some("api_endpoint"), ..profile },
        }
    }

    /// The profile's project, or else the one that its key, the environment, the default credentials
    /// or gcloud's settings name. This reads files only; `Client::project` also asks the machine.
    pub fn project(&self) -> Option<String> {
        self.project.clone().or_else(|| auth::implied_project(&self.credentials))
    }

    pub(super) fn defaults() -> Profile {
        let source = Source::Anonymous;
        Profile {
            job_retries: 1,
            location: None,
            logs_job_links: false,
            project: None,
            dataset: None,
            execution_project: None,
            quota_project: None,
            endpoint: SafeUrl::constant("https://bigquery.googleapis.com"),
            storage_endpoint: None,
            credentials: Credentials {
                source,
                scopes: Vec::new(),
                impersonation: None,
                delegates: Vec::new(),
            },
            is_batch: false,
            maximum_bytes_billed: None,
            reservation: None,
            creation_timeout: Duration::from_secs(60),
            execution_timeout: Duration::from_secs(86_400),
            retry_deadline: None,
            unknown_value: None,
        }
    }
}

const DATASET: &[&str] = &["dataset", "schema"];

fn reservation(reader: &Reader) -> Option<String> {
    let reservation = reader.text(&["reservation"])?;
    let parts: Vec<&str> = reservation.split('/').collect();
    if !matches!(parts[..], ["none"] | ["projects", _, "locations", _, "reservations", _]) {
        let help = "write `projects/PROJECT/locations/LOCATION/reservations/NAME`, or `none`";
        reader.reject("reservation", "is not the path of a reservation", help);
    }
    Some(reservation)
}
