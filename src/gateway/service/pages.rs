//! The pages. They are rendered here and need no script; maud escapes all that is put into them.

use std::sync::Arc;

use axum::Router;
use axum::extract::Form;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use maud::{DOCTYPE, Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::api::{InPath, TablePath};
use super::calendar::calendar;
use super::registering::Wanted;
use super::{Answer, Problem, Service, Shared};
use crate::base::{TableName, counted};
use crate::gateway::names::dotted;
use crate::gateway::records::{Layout, Log, Registry, Run};
use crate::gateway::time::ShortTime;
use crate::gateway::{Time, parse_table};

const SECTIONS: [(&str, &str); 4] = [
    ("Tables", "/"),
    ("Runs", "/ui/runs"),
    ("Permissions", "/ui/permissions"),
    ("Register", "/ui/register"),
];
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'";
const REGISTER: &str = "Register tables";
const WINDOWS: i64 = 100;
const LISTED_IDS: usize = 4;

/// A title and what is under it.
type Content = Answer<(String, Markup)>;

pub(super) fn routes() -> Router<Arc<Service>> {
    let stylesheet = ([(CONTENT_TYPE, "text/css")], include_str!("pages.css"));
    let form = get(async |service: Shared| {
        page("Register", Ok((REGISTER.into(), form("", &service.settings.group))))
    });
    Router::new()
        .route("/", get(async |service| page("Tables", tables(service).await)))
        .route(
            "/ui/tables/{project}/{dataset}/{table}",
            get(async |service, path| page("Tables", table(service, path).await)),
        )
        .route("/ui/runs", get(async |service| page("Runs", runs(service).await)))
        .route("/ui/runs/{id}", get(async |service, id| page("Runs", run(service, id).await)))
        .route(
            "/ui/permissions",
            get(async |service| page("Permissions", permissions(service).await)),
        )
        .route(
            "/ui/register",
            form.post(async |service, fields| page("Register", register(service, fields).await)),
        )
        .route("/ui/pages.css", get(stylesheet))
}

fn page(section: &str, content: Content) -> Response {
    let status = content.as_ref().map_or_else(|problem| problem.0, |_| Default::default());
    let (title, body) = content
        .unwrap_or_else(|it| (it.0.canonical_reason().unwrap_or("Error").into(), trouble(&it)));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Change pooler" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/ui/pages.css";
            }
            body {
                nav {
                    strong { "Change pooler" }
                    @for (name, path) in SECTIONS {
                        a href=(path) aria-current=[(name == section).then_some("page")] { (name) }
                    }
                }
                main { h1 { (title) } (body) }
                footer.quiet { "Times are in UTC." }
            }
        }
    };
    (status, [(CONTENT_SECURITY_POLICY, POLICY)], Html(page.into_string())).into_response()
}

async fn tables(service: Shared) -> Content {
    let store = &service.pooler.store;
    let (tables, issues) = (store.tables(false, None).await?, store.issues("open", 500).await?);
    let rows = html! { @for it in &tables {
        tr {
            td { (table_link(&it.name())) }
            td { (partitioning(&it.layout)) }
            td { (group(it)) }
            td { (moment(it.last_pooled_at)) }
            td { (badge(it.last_status.as_deref().unwrap_or("pending"))) }
        }
    } };
    let body = html! {
        @if !issues.is_empty() {
            p.notice {
                "The pooler lacks " a href="/ui/permissions" { (counted(issues.len(), "permission")) } "."
            }
        }
        @if tables.is_empty() {
            p { "No table is registered yet. " a href="/ui/register" { "Register one" } "." }
        } @else {
            (grid(&["Table", "Partitioned by", "Group", "Last tried", "Status"], rows))
        }
    };
    Ok(("Tables".into(), body))
}

async fn table(service: Shared, path: InPath<TablePath>) -> Content {
    let (registry, checkpoint, logs) = service.table(path?.0, WINDOWS).await?;
    let rows = html! { @for log in &logs {
        tr {
            td { (moment(Some(log.delta_start_time))) }
            td { (moment(Some(log.delta_end_time))) }
            td { (badge(&log.status)) }
            td { (partitions(log)) @if let Some(error) = &log.window.error { div.quiet { (error) } } }
            td { @if let Some(rows) = log.window.rows_changed { (rows) } }
        }
    } };
    let watermark = checkpoint.and_then(|it| it.delta_end_time).map(ShortTime);
    let history =
        registry.change_history_enabled.map_or("–", |is_on| if is_on { "on" } else { "not used" });
    let body = html! {
        dl {
            div { dt { "Partitioned by" } dd { (partitioning(&registry.layout)) } }
            div { dt { "Pooled up to" } dd { (moment(watermark)) } }
            div { dt { "Change history" } dd { (history) } }
            div { dt { "Group" } dd { (group(&registry)) } }
        }
        @if logs.is_empty() {
            p { "This table has not been pooled yet." }
        } @else {
            h2 { "Changed partitions" }
            (calendar(&logs))
            h2 { "Latest windows" }
            (grid(&["From", "To", "Status", "Partitions", "Changed rows"], rows))
        }
    };
    Ok((dotted(&registry.name()), body))
}

async fn runs(service: Shared) -> Content {
    let runs = service.pooler.store.runs(100).await?;
    let rows = html! { @for run in &runs {
        tr {
            td { a href={ "/ui/runs/" (run.id) } { "Run " (run.id) } }
            td { (moment(Some(run.started_at))) }
            td { (badge(&run.status)) }
            td { (run.trigger.as_deref().unwrap_or_default()) }
            td { (run.schedule_group.as_deref().unwrap_or_default()) }
            td { (tally(run)) }
        }
    } };
    let body = html! {
        @if runs.is_empty() {
            p { "There has been no run yet. Have a scheduler call " code { "POST /v1/pool/scheduled" } "." }
        } @else {
            (grid(&["Run", "Started", "Status", "Trigger", "Group", "Tables"], rows))
        }
    };
    Ok(("Runs".into(), body))
}

async fn run(service: Shared, id: InPath<i64>) -> Content {
    let (run, events) = service.run(id?.0).await?;
    let rows = html! { @for event in &events {
        tr {
            td { (badge(&event.level.to_lowercase())) }
            td {
                @if let Some(Ok(name)) = event.full_table_name.as_deref().map(parse_table) { (table_link(&name)) }
            }
            td { (event.message) }
        }
    } };
    let body = html! {
        dl {
            div { dt { "Status" } dd { (badge(&run.status)) } }
            div { dt { "Started" } dd { (moment(Some(run.started_at))) } }
            div { dt { "Ended" } dd { (moment(run.completed_at)) } }
            div { dt { "Pooled up to" } dd { (moment(run.watermark_to)) } }
            div { dt { "Tables" } dd { (tally(&run)) } }
        }
        @if !events.is_empty() { h2 { "Events" } (grid(&["Level", "Table", "Message"], rows)) }
    };
    Ok((format!("Run {}", run.id), body))
}

async fn permissions(service: Shared) -> Content {
    let issues = service.pooler.store.issues("open", 200).await?;
    let body = html! {
        @if issues.is_empty() { p { "The pooler has every permission that it has needed." } }
        @for issue in issues {
            section.card {
                (advice(&json!(issue.grant.clone().advise(&issue.grant))))
                p.quiet {
                    "Last refused " (moment(Some(issue.last_seen_at))) ": " (issue.last_error.unwrap_or_default())
                }
            }
        }
    };
    Ok(("Missing permissions".into(), body))
}

/// A table is registered at once. A dataset first comes back as a list to choose from.
async fn register(service: Shared, Form(fields): Form<Vec<(String, String)>>) -> Content {
    let values = |key: &str| -> Vec<String> {
        fields
            .iter()
            .filter(|(name, _)| name == key)
            .map(|(_, value)| value.trim().to_owned())
            .collect()
    };
    let [target, group] = &["target", "group"].map(|key| values(key).pop().unwrap_or_default());
    let tables = (!values("chosen").is_empty()).then(|| values("table"));
    let step = async {
        let found = service.find(target).await?;
        if found.table.is_none() && tables.is_none() && !found.tables.is_empty() {
            return Ok(choice(target, group, &found.tables));
        }
        let done = service
            .register(Wanted {
                target: target.clone(),
                tables,
                schedule_group: Some(group.clone()),
            })
            .await?;
        Ok::<_, Problem>(html! {
            @if done.registered > 0 {
                p.notice.good role="status" {
                    "Registered " (counted(done.registered, "table")) " of " (done.project) "." (done.dataset) ". "
                    a href="/" { "See all tables" }
                }
            }
            @for it in &done.errors { p.notice.bad role="alert" { (it.table) ": " (it.error.replace('`', "")) } }
            @for need in &done.needs { section.card { (advice(&json!(need))) } }
            (form("", group))
        })
    };
    Ok((
        REGISTER.into(),
        step.await.unwrap_or_else(|problem| html! { (trouble(&problem)) (form(target, group)) }),
    ))
}

fn form(target: &str, group: &str) -> Markup {
    html! {
        form method="post" action="/ui/register" {
            label {
                "Table or dataset"
                input name="target" value=(target) placeholder="project.dataset.table" required autofocus;
            }
            label { "Schedule group" input name="group" value=(group) maxlength="128" required; }
            button { "Register" }
        }
        p.quiet {
            "Give " code { "project.dataset" } " to choose among its tables. "
            "The first pooling switches a partitioned table's change history on."
        }
    }
}

fn choice(target: &str, group: &str, tables: &[String]) -> Markup {
    html! {
        form method="post" action="/ui/register" {
            @for (name, value) in [("target", target), ("group", group), ("chosen", "yes")] {
                input type="hidden" name=(name) value=(value);
            }
            fieldset {
                legend { "Tables of " (target) }
                @for table in tables {
                    label { input type="checkbox" name="table" value=(table) checked; " " (table) }
                }
            }
            button { "Register the chosen tables" }
        }
    }
}

fn trouble(problem: &Problem) -> Markup {
    html! {
        p.notice.bad role="alert" { (problem.detail().replace('`', "")) }
        @for need in problem.1["needs"].as_array().into_iter().flatten() { section.card { (advice(need)) } }
    }
}

/// `need` is in the shape that the routes give.
fn advice(need: &serde_json::Value) -> Markup {
    let text = |key: &str| need[key].as_str().unwrap_or_default();
    html! {
        h2 { (text("required_role")) " on " (text("resource")) }
        p { "To grant it to " code { (text("sa_email")) } ", run:" }
        pre { (text("gcloud")) }
    }
}

fn grid(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scrolls {
            table { thead { tr { @for it in headings { th scope="col" { (it) } } } } tbody { (rows) } }
        }
    }
}

fn badge(status: &str) -> Markup {
    let tone = match status {
        "ok" => "good",
        "error" | "not_found" => "bad",
        "warning" | "out_of_range" => "odd",
        _ => "plain",
    };
    html! { span.badge.(tone) { (status.replace('_', " ")) } }
}

/// `error=1, ok=2` as `1 error, 2 ok`.
fn tally(run: &Run) -> String {
    let counts =
        run.summary.iter().flat_map(|it| it.split(", ")).filter_map(|it| it.split_once('='));
    let counts = counts.map(|(status, count)| format!("{count} {}", status.replace('_', " ")));
    counts.reduce(|a, b| format!("{a}, {b}")).unwrap_or(run.num_tables.to_string())
}

fn group(registry: &Registry) -> Markup {
    html! { (registry.schedule_group) @if !registry.enabled { " " (badge("unregistered")) } }
}

fn moment(time: Option<ShortTime>) -> Markup {
    html! { @match time {
        None => "–",
        Some(ShortTime(Time::DAWN)) => "the beginning",
        Some(ShortTime(time)) => span.moment title=(time) { (time.0.strftime("%Y-%m-%d %H:%M:%S")) },
    } }
}

fn partitioning(layout: &Layout) -> Markup {
    let unit = layout.partition_granularity.as_ref().or(layout.partition_type.as_ref());
    html! { @match (&layout.partition_field, unit) {
        (Some(field), Some(unit)) => { code { (field) } " (" (unit) ")" },
        (None, Some(_)) => "nothing",
        (_, None) => "–",
    } }
}

fn partitions(log: &Log) -> Markup {
    html! { @match log.window.partition_ids.as_deref() {
        None if log.status == "error" => "unknown",
        None => "all",
        Some([]) => span.quiet { "none" },
        Some(ids) if ids.len() <= LISTED_IDS => (ids.join(", ")),
        Some(ids) => details { summary { (counted(ids.len(), "partition")) } (ids.join(", ")) },
    } }
}

fn table_link(name: &TableName) -> Markup {
    let [project, dataset, table] = [&name.project, &name.dataset, &name.table]
        .map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
    html! { a href={ "/ui/tables/" (project) "/" (dataset) "/" (table) } { (dotted(name)) } }
}
