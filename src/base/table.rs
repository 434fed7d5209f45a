//! The state of a table in the warehouse, which plans depend on.

use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::DateTime;

use super::{Column, RelationKind};

#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    pub kind: RelationKind,
    pub columns: Vec<Column>,
    pub partitioning: Option<Partitioning>,
    pub clustering: Vec<Arc<str>>,
    pub requires_partition_filter: bool,
    pub partition_expiration: Option<jiff::SignedDuration>,
    pub rows: Option<u64>,
    /// Tells a table from an earlier one of the same name.
    pub created: Option<jiff::Timestamp>,
    pub modified: Option<jiff::Timestamp>,
    pub expires: Option<jiff::Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Partitioning {
    /// By ingestion time, where there is no field.
    Time {
        field: Option<Arc<str>>,
        granularity: Granularity,
    },
    Range {
        field: Arc<str>,
        start: i64,
        end: i64,
        interval: i64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Granularity {
    Hour,
    Day,
    Month,
    Year,
}

impl Granularity {
    pub const ALL: [Granularity; 4] =
        [Granularity::Hour, Granularity::Day, Granularity::Month, Granularity::Year];

    pub fn parse(name: &str) -> Option<Granularity> {
        Granularity::ALL.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(name.trim()))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Granularity::Hour => "hour",
            Granularity::Day => "day",
            Granularity::Month => "month",
            Granularity::Year => "year",
        }
    }

    /// The start of the partition that holds `moment`.
    pub fn floor(self, moment: DateTime) -> DateTime {
        match self {
            Granularity::Hour => moment.date().at(moment.hour(), 0, 0, 0),
            Granularity::Day => moment.start_of_day(),
            Granularity::Month => moment.first_of_month().start_of_day(),
            Granularity::Year => moment.first_of_year().start_of_day(),
        }
    }

    /// `moment`, moved by `partitions`; `None` outside the calendar.
    pub fn step(self, moment: DateTime, partitions: i16) -> Option<DateTime> {
        let span = match self {
            Granularity::Hour => partitions.hours(),
            Granularity::Day => partitions.days(),
            Granularity::Month => partitions.months(),
            Granularity::Year => jiff::Span::new().try_years(partitions).ok()?,
        };
        moment.checked_add(span).ok()
    }
}
