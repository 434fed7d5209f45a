//! Grants a missing role with the caller's own access token, which is used once and kept nowhere.

use axum::http::StatusCode;
use reqwest::Method;
use reqwest::header::IF_MATCH;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Body, Reply};
use super::{Problem, Service, Shared};
use crate::gateway::google::Api;
use crate::gateway::permission::{Grant, Need, Role};
use crate::gateway::{Error, Result, names, pooler};

#[derive(Deserialize)]
pub(super) struct GrantBody {
    access_token: String,
    #[serde(flatten)]
    grant: Grant,
    retry_target: Option<String>,
}

pub(super) async fn grant(service: Shared, body: Body<GrantBody>) -> Reply {
    let GrantBody { access_token, grant, retry_target } = body?.0;
    let dataset = if grant.is_on_project() { "any" } else { &grant.dataset };
    let place = names::table_name(&grant.project, dataset, "any")?;
    let is_ours = Role::ALL.iter().any(|role| role.as_str() == grant.required_role);
    if !is_ours
        || !(grant.is_on_project()
            || grant.scope == "dataset" && grant.required_role != Role::JobUser.as_str())
    {
        return Err(Error::Invalid("the pooler needs no such role in that scope".into()).into());
    }
    let granted = match grant.is_on_project() {
        true => service.grant_on_project(&grant, &access_token).await,
        false => service.grant_on_dataset(&grant, &access_token).await,
    };
    granted.map_err(|error| Error::Invalid(format!("could not grant the role: {error}")))?;

    let probed = match (&retry_target, grant.is_on_project()) {
        (Some(target), _) => service.find(target).await.map(|found| json!(found)),
        (None, true) => {
            pooler::clock(&service.pooler.client).await.map(|_| json!({})).map_err(Problem::from)
        }
        (None, false) => {
            service.tables_beside(&place).await.map(|_| json!({})).map_err(Problem::from)
        }
    };
    match probed {
        Ok(mut reply) => {
            service.pooler.store.resolve_issue(&grant).await?;
            reply["message"] =
                json!(format!("Granted {} on {}", grant.required_role, grant.resource()));
            (reply["granted"], reply["resolved"], reply["needs"]) =
                (json!(true), json!(true), json!([]));
            Ok(reply.into())
        }
        Err(problem) => {
            let need =
                grant.clone().advise(Need { grant, reason: problem.detail().to_owned(), id: None });
            let reply = json!({
                "detail": problem.detail(), "granted": true, "resolved": false, "needs": [need],
                "message": "Granted, but access is still denied. A grant can take minutes to apply.",
            });
            Err(Problem(StatusCode::FORBIDDEN, reply))
        }
    }
}

impl Service {
    async fn grant_on_dataset(&self, grant: &Grant, token: &str) -> Result<()> {
        let api = Api::new(self.pooler.client.profile().endpoint.url().as_str())?;
        let path = ["bigquery", "v2", "projects", &grant.project, "datasets", &grant.dataset];
        // Only version 3 shows the conditional entries, which must be written back with the rest.
        let call = |method| {
            Ok::<_, Error>(
                api.request(method, &path)?.bearer_auth(token).query(&[("accessPolicyVersion", 3)]),
            )
        };
        let mut dataset = api.send(call(Method::GET)?).await?;
        let role =
            if grant.required_role == Role::DataEditor.as_str() { "WRITER" } else { "READER" };
        if add(&mut dataset["access"], json!({"role": role, "userByEmail": grant.sa_email})) {
            let patch =
                call(Method::PATCH)?.header(IF_MATCH, dataset["etag"].as_str().unwrap_or("*"));
            api.send(patch.json(&json!({"access": dataset["access"]}))).await?;
        }
        Ok(())
    }

    async fn grant_on_project(&self, grant: &Grant, token: &str) -> Result<()> {
        let api = Api::new(&self.settings.resource_manager)?;
        let call = |method: &str, body: Json| {
            let request = api.request(
                Method::POST,
                &["v1", "projects", &format!("{}:{method}", grant.project)],
            )?;
            Ok::<_, Error>(request.bearer_auth(token).json(&body))
        };
        let mut policy = api
            .send(call("getIamPolicy", json!({"options": {"requestedPolicyVersion": 3}}))?)
            .await?;
        // The policy's `etag` goes back with it, so no one else's change is undone.
        if add(
            &mut policy["bindings"],
            json!({"role": grant.required_role, "members": [grant.member()]}),
        ) {
            api.send(call("setIamPolicy", json!({"policy": policy}))?).await?;
        }
        Ok(())
    }
}

/// False if `list` has `entry` already.
fn add(list: &mut Json, entry: Json) -> bool {
    let mut entries = list.as_array().cloned().unwrap_or_default();
    let is_new = !entries.contains(&entry);
    entries.push(entry);
    *list = entries.into();
    is_new
}
