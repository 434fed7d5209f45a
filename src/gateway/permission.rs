//! The roles that the pooler finds it lacks, and the commands that grant them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::pooler::Pooler;
use super::{Error, Pooled, Result, Status};
use crate::base::TableName;
use crate::warehouse::Cause;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    DataViewer,
    /// To switch a table's change history on.
    DataEditor,
    JobUser,
}

/// A role on a dataset or a project. Its fields are texts, since the adapter's service writes them too.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Grant {
    pub project: String,
    pub dataset: String,
    pub sa_email: String,
    pub required_role: String,
    #[serde(default = "dataset_scope")]
    pub scope: String,
}

/// A record about a grant, with what a person needs to make it.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Advised<T> {
    #[serde(flatten)]
    pub record: T,
    pub resource: String,
    pub gcloud: String,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Need {
    #[serde(flatten)]
    pub grant: Grant,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
}

fn dataset_scope() -> String {
    "dataset".to_owned()
}

impl Role {
    pub const ALL: [Role; 3] = [Role::DataViewer, Role::DataEditor, Role::JobUser];

    pub fn as_str(self) -> &'static str {
        match self {
            Role::DataViewer => "roles/bigquery.dataViewer",
            Role::DataEditor => "roles/bigquery.dataEditor",
            Role::JobUser => "roles/bigquery.jobUser",
        }
    }
}

impl Grant {
    pub fn is_on_project(&self) -> bool {
        self.scope == "project"
    }

    pub fn member(&self) -> String {
        let is_machine = self.sa_email.ends_with(".gserviceaccount.com");
        format!("{}:{}", if is_machine { "serviceAccount" } else { "user" }, self.sa_email)
    }

    pub fn resource(&self) -> String {
        if self.is_on_project() {
            self.project.clone()
        } else {
            format!("{}.{}", self.project, self.dataset)
        }
    }

    /// gcloud has no command for a dataset's access list, so a condition narrows the binding to it.
    fn gcloud(&self) -> String {
        let path = format!("projects/{}/datasets/{}", self.project, self.dataset);
        let condition = match self.is_on_project() {
            true => "None".to_owned(),
            false => format!(
                "title=pool-{},expression=resource.name == {path:?} || resource.name.startsWith({:?})",
                self.dataset,
                format!("{path}/"),
            ),
        };
        let [project, member, role, condition] =
            [&self.project, &self.member(), &self.required_role, &condition]
                .map(|it| shell_word(it));
        format!(
            "gcloud projects add-iam-policy-binding {project} \\\n  --member={member} \\\n  --role={role} \\\n  \
             --condition={condition}"
        )
    }

    pub fn advise<T>(self, record: T) -> Advised<T> {
        Advised { record, resource: self.resource(), gcloud: self.gcloud() }
    }
}

fn shell_word(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl Pooler {
    pub async fn account(&self) -> Option<String> {
        self.account.get_or_init(|| self.client.service_account()).await.clone()
    }

    async fn grant(&self, table: &TableName, role: Role) -> Option<Grant> {
        let sa_email = self.account().await?;
        let (project, scope) = match role {
            Role::JobUser => (self.client.execution_project().await.ok()?, "project"),
            _ => (&*table.project, "dataset"),
        };
        let [project, dataset, required_role, scope] =
            [project, &table.dataset, role.as_str(), scope].map(str::to_owned);
        Some(Grant { project, dataset, sa_email, required_role, scope })
    }

    /// Opens an issue if `error` is a refusal. `role` is what the step needs, besides running jobs.
    pub async fn record_refusal(
        &self,
        table: &TableName,
        role: Role,
        error: &Error,
    ) -> Option<Advised<Need>> {
        error.cause().filter(|&cause| cause == Cause::AccessDenied)?;
        let reason = error.to_string();
        let role = if reason.contains("bigquery.jobs.create") { Role::JobUser } else { role };
        let grant = self.grant(table, role).await?;
        // The caller reports the refusal itself, whether or not this is stored.
        let id = self.store.open_issue(&grant, &reason).await.ok();
        Some(grant.clone().advise(Need { grant, reason, id }))
    }

    /// Closes the issues of each dataset whose tables were all pooled without complaint.
    pub async fn resolve_issues(&self, tables: &[&TableName], results: &[Pooled]) -> Result<()> {
        let issues = self.store.issues("open", 500).await?;
        let is_for = |issue: &Grant, table: &TableName| {
            issue.is_on_project()
                || (*issue.project == *table.project && *issue.dataset == *table.dataset)
        };
        for issue in issues {
            let concerned = tables
                .iter()
                .zip(results)
                .filter(|(table, _)| is_for(&issue.grant, table))
                .collect_vec();
            let is_met = concerned.iter().all(|(_, it)| it.window.error.is_none())
                && concerned.iter().any(|(_, it)| it.status == Status::Ok);
            if is_met && self.account().await.as_ref() == Some(&issue.grant.sa_email) {
                self.store.resolve_issue(&issue.grant).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_database_holds_stays_text_in_a_shell() {
        assert_eq!(shell_word("a@p.iam"), "a@p.iam");
        assert_eq!(shell_word("a'; $(b)"), r"'a'\''; $(b)'");
    }
}
