//! A calendar of the partitions that changed in some windows of a table's log.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::Date;
use maud::{Markup, html};

use crate::base::{Granularity, Moment, counted};
use crate::gateway::records::Log;

/// Older months are counted, not drawn.
const MONTHS: usize = 12;

pub(super) fn calendar(logs: &[Log]) -> Markup {
    let mut changes: BTreeMap<Date, usize> = BTreeMap::new();
    for log in logs {
        let granularity =
            log.window.layout.partition_granularity.as_deref().and_then(Granularity::parse);
        let ids = log.window.partition_ids.iter().flatten().filter_map(|id| Moment::parse(id));
        let days: BTreeSet<Date> =
            ids.flat_map(|start| days_of(start.datetime().date(), granularity)).collect();
        days.into_iter().for_each(|day| *changes.entry(day).or_default() += 1);
    }
    let months = changes.keys().map(|day| day.first_of_month()).dedup().collect_vec();
    let (older, drawn) = months.split_at(months.len().saturating_sub(MONTHS));
    let whole = logs
        .iter()
        .filter(|log| log.window.partition_ids.is_none() && log.status != "error")
        .count();
    html! {
        @if months.is_empty() {
            p.quiet { "No single partition has changed in these windows." }
        } @else {
            div.months { @for &first in drawn { (month(first, &changes)) } }
            p.quiet {
                "Changed in " span.day.once { "1" } " " span.day.some { "2–4" } " " span.day.often { "5+" }
                " of the windows below."
            }
        }
        @if !older.is_empty() { p.quiet { "Also changed: " (counted(older.len(), "earlier month")) "." } }
        @if whole > 0 {
            p.quiet { "Not drawn: " (counted(whole, "window")) " in which all partitions count as changed." }
        }
    }
}

fn days_of(start: Date, granularity: Option<Granularity>) -> impl Iterator<Item = Date> {
    let length = match granularity {
        Some(Granularity::Year) => start.days_in_year(),
        Some(Granularity::Month) => start.days_in_month().into(),
        _ => 1,
    };
    start.series(1.day()).take(length as usize)
}

fn month(first: Date, changes: &BTreeMap<Date, usize>) -> Markup {
    html! {
        section.month {
            h3 { (first.strftime("%B %Y")) }
            div.days {
                @for name in ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"] { span.quiet { (name) } }
                @for _ in 0..first.weekday().to_monday_zero_offset() { span {} }
                @for day in days_of(first, Some(Granularity::Month)) {
                    @if let Some(&count) = changes.get(&day) {
                        @let shade = match count { 1 => "once", 2..=4 => "some", _ => "often" };
                        @let title = format!("{day}: changed in {}", counted(count, "window"));
                        time.day.(shade) datetime=(day) title=(title) { (day.day()) }
                    } @else {
                        span.day { (day.day()) }
                    }
                }
            }
        }
    }
}
