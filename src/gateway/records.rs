//! What the database holds, in the shapes that the service and the templates give out.
//!
//! Texts that the other implementation may extend, such as a status that was read, stay texts.

use serde::{Deserialize, Serialize};

use super::time::{ShortTime, Time};
use crate::base::TableName;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub target_database: Option<String>,
    pub target_schema: Option<String>,
    pub target_table_name: Option<String>,
    pub full_target_table_name: String,
    pub invocation_id: Option<String>,
    pub delta_start_time: Option<Time>,
    pub delta_end_time: Option<Time>,
    pub node_finished_at: Option<Time>,
    pub success: bool,
}

#[derive(Debug, Clone)]
pub struct NewCheckpoint {
    /// Any three texts.
    pub name: TableName,
    pub invocation_id: Option<String>,
    pub run_started_at: Option<Time>,
    pub node_started_at: Option<Time>,
    /// The latest of these makes a name's checkpoint. By default it is later than all before it.
    pub node_finished_at: Option<Time>,
    pub delta_start_time: Option<Time>,
    pub delta_end_time: Option<Time>,
    pub success: bool,
    pub full_refresh: Option<bool>,
}

/// What pooling one table came to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pooled {
    pub full_table_name: String,
    pub status: Status,
    pub delta_start: Option<Time>,
    pub delta_end: Option<Time>,
    #[serde(flatten)]
    pub window: Window,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The window is already covered. It is not logged.
    Skipped,
    Ok,
    Unpartitioned,
    /// The change history cannot tell, for the reason in `error`.
    OutOfRange,
    Initial,
    /// It is not logged.
    NotFound,
    Error,
}

/// What is known of the changes in a window.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Window {
    #[serde(flatten)]
    pub layout: Layout,
    /// `None` means all partitions, and an empty list none.
    pub partition_ids: Option<Vec<String>>,
    pub partitions_changed_cnt: Option<i32>,
    pub rows_changed: Option<i64>,
    pub rows_insert: Option<i64>,
    pub rows_update: Option<i64>,
    pub rows_delete: Option<i64>,
    pub error: Option<String>,
}

/// How a table is partitioned.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub partition_type: Option<String>,
    pub partition_granularity: Option<String>,
    pub partition_field: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Registry {
    pub full_table_name: String,
    pub project: String,
    pub dataset: String,
    #[serde(alias = "table_name")]
    pub table: String,
    #[serde(flatten)]
    pub layout: Layout,
    pub change_history_enabled: Option<bool>,
    pub enabled: bool,
    pub schedule_group: String,
    pub registered_at: ShortTime,
    pub unregistered_at: Option<ShortTime>,
    pub last_pooled_at: Option<ShortTime>,
    pub last_status: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Log {
    pub id: i64,
    pub full_table_name: String,
    pub pooled_at: ShortTime,
    pub delta_start_time: ShortTime,
    pub delta_end_time: ShortTime,
    #[serde(flatten)]
    pub window: Window,
    pub status: String,
    pub invocation_id: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub id: i64,
    pub started_at: ShortTime,
    pub completed_at: Option<ShortTime>,
    pub status: String,
    pub watermark_from: Option<ShortTime>,
    pub watermark_to: Option<ShortTime>,
    pub num_tables: i32,
    pub num_warnings: i32,
    pub num_errors: i32,
    pub invocation_id: Option<String>,
    pub trigger: Option<String>,
    pub schedule_group: Option<String>,
    pub summary: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RunEvent {
    pub id: i64,
    pub run_id: i64,
    pub logged_at: ShortTime,
    pub level: String,
    pub message: String,
    pub full_table_name: Option<String>,
    pub status: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Issue {
    pub id: i64,
    #[serde(flatten)]
    pub grant: super::permission::Grant,
    pub last_error: Option<String>,
    pub status: String,
    pub first_seen_at: ShortTime,
    pub last_seen_at: ShortTime,
    pub resolved_at: Option<ShortTime>,
}

impl NewCheckpoint {
    /// A success that covers the time from `start` up to `end`.
    pub fn new(
        name: TableName,
        invocation_id: &str,
        start: Option<Time>,
        end: Time,
    ) -> NewCheckpoint {
        NewCheckpoint {
            name,
            invocation_id: Some(invocation_id.to_owned()),
            run_started_at: Some(Time::now()),
            node_started_at: Some(Time::now()),
            node_finished_at: None,
            delta_start_time: Some(start.unwrap_or(Time::DAWN)),
            delta_end_time: Some(end),
            success: true,
            full_refresh: Some(false),
        }
    }
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Status::Skipped => "skipped",
            Status::Ok => "ok",
            Status::Unpartitioned => "unpartitioned",
            Status::OutOfRange => "out_of_range",
            Status::Initial => "initial",
            Status::NotFound => "not_found",
            Status::Error => "error",
        }
    }

    /// Whether the table is pooled up to the window's end.
    pub fn is_covered(self) -> bool {
        !matches!(self, Status::NotFound | Status::Error)
    }
}

impl Pooled {
    /// This window and the `next`, as one.
    pub(super) fn then(self, next: Pooled) -> Pooled {
        let (a, b) = (self.window, next.window);
        let ids = a.partition_ids.zip(b.partition_ids).map(|(a, b)| {
            a.into_iter().chain(b).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
        });
        let sum = |a: Option<i64>, b: Option<i64>| Some(a? + b?);
        let window = Window {
            rows_changed: sum(a.rows_changed, b.rows_changed),
            rows_insert: sum(a.rows_insert, b.rows_insert),
            rows_update: sum(a.rows_update, b.rows_update),
            rows_delete: sum(a.rows_delete, b.rows_delete),
            error: b.error.or(a.error),
            ..Window::of(b.layout, ids)
        };
        Pooled {
            status: self.status.max(next.status),
            delta_start: self.delta_start,
            window,
            ..next
        }
    }
}

impl Window {
    pub(super) fn of(layout: Layout, partition_ids: Option<Vec<String>>) -> Window {
        let partitions_changed_cnt =
            partition_ids.as_ref().and_then(|ids| ids.len().try_into().ok());
        Window { layout, partition_ids, partitions_changed_cnt, ..Window::default() }
    }
}

impl Registry {
    pub fn name(&self) -> TableName {
        TableName {
            project: (*self.project).into(),
            dataset: (*self.dataset).into(),
            table: (*self.table).into(),
        }
    }
}
