//! Tries a profile step by step, for `debug`. It writes nothing and bills nothing.

use super::{Cause, Client, Failure, Query};
use crate::base::TableName;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Check {
    pub name: &'static str,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// With what was found.
    Passed(String),
    Failed {
        problem: String,
        help: Option<String>,
    },
}

/// Words of a refusal, and the narrowest predefined role that answers it.
const ROLES: &[(&str, &str)] = &[
    ("iam.serviceAccounts.getAccessToken", "roles/iam.serviceAccountTokenCreator"),
    ("serviceusage.services.use", "roles/serviceusage.serviceUsageConsumer"),
    ("bigquery.jobs.create", "roles/bigquery.jobUser"),
    ("bigquery.readsessions.", "roles/bigquery.readSessionUser"),
    ("TABLES_UPDATE_DATA", "roles/bigquery.dataEditor"),
    ("bigquery.reservations.use", "roles/bigquery.resourceEditor"),
    ("bigquery.datasets.create", "roles/bigquery.user"),
    ("bigquery.tables.create", "roles/bigquery.dataEditor"),
    ("bigquery.tables.update", "roles/bigquery.dataEditor"),
    ("bigquery.tables.delete", "roles/bigquery.dataEditor"),
    ("bigquery.tables.getData", "roles/bigquery.dataViewer"),
    ("permission to query table", "roles/bigquery.dataViewer"),
    ("bigquery.rowAccessPolicies.list", "roles/bigquery.dataOwner"),
    ("bigquery.datasets.get", "roles/bigquery.metadataViewer"),
    ("bigquery.tables.get", "roles/bigquery.metadataViewer"),
    ("bigquery.tables.list", "roles/bigquery.metadataViewer"),
];

impl Failure {
    /// The IAM role that has the permission whose lack this reports.
    pub fn missing_role(&self) -> Option<&'static str> {
        ROLES.iter().find(|(words, _)| self.message.contains(words)).map(|&(_, role)| role)
    }
}

impl Client {
    /// The checks in order, up to the first whose failure leaves the rest no meaning.
    pub async fn diagnose(&self) -> Vec<Check> {
        let mut checks = Checks(Vec::new());
        self.run_checks(&mut checks).await;
        checks.0
    }

    async fn run_checks(&self, checks: &mut Checks) -> Option<()> {
        let profile = self.profile();
        let token = self.tokens().get().await.map_err(Failure::from);
        checks.record("credentials", token, |_| profile.credentials.to_string())?;
        let project = checks.record("project", self.project().await, |it| it.to_string())?;

        let billed = profile.execution_project.as_deref().unwrap_or(project);
        let estimate = self.dry_run(&Query::new("SELECT 1")).await;
        let cause = estimate.as_ref().err().map(|failure| failure.cause);
        let runs_jobs = checks.record("jobs", estimate, |_| format!("can run in {billed}"));
        if matches!(cause, Some(Cause::Unreachable | Cause::Credentials)) {
            return None;
        }

        let name = profile.dataset.as_deref()?;
        let dataset =
            checks.record("dataset", self.dataset(project, name).await, |it| match it {
                Some(_) => format!("{project}.{name} exists"),
                None => {
                    format!("{project}.{name} will be created, which takes roles/bigquery.user")
                }
            })??;
        if let (Some(wanted), Some(actual)) = (&profile.location, &dataset.location) {
            let mismatch = format!("the profile says {wanted}, but the dataset is in {actual}");
            let same = wanted.eq_ignore_ascii_case(actual).then_some(actual);
            let same = same.ok_or_else(|| Failure::new(Cause::Other, mismatch));
            checks.record("location", same, |it| it.to_string())?;
        }

        runs_jobs?;
        let table = "dbt_fanout_debug".into();
        let table = TableName { project: project.into(), dataset: name.into(), table };
        let create = Query::new(format!("CREATE TABLE IF NOT EXISTS {table} (x INT64)"));
        let estimate = self.dry_run(&create).await;
        checks.record("tables", estimate, |_| format!("can be created in {name}")).map(drop)
    }
}

struct Checks(Vec<Check>);

impl Checks {
    fn record<T>(
        &mut self,
        name: &'static str,
        result: Result<T, Failure>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        let outcome = match &result {
            Ok(found) => Outcome::Passed(describe(found)),
            Err(failure) => Outcome::Failed { problem: failure.to_string(), help: help(failure) },
        };
        self.0.push(Check { name, outcome });
        result.ok()
    }
}

fn help(failure: &Failure) -> Option<String> {
    if let Some(role) = failure.missing_role() {
        return Some(format!("ask for the role {role}"));
    }
    let help = match failure.cause {
        Cause::Credentials => "check the profile's `method` and its credentials",
        Cause::Unreachable => "check the network, any proxy, and the profile's `api_endpoint`",
        Cause::NotFound => "check the profile's `project` and `execution_project`",
        _ => return None,
    };
    Some(help.to_owned())
}
