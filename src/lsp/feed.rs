//! Gathers a run's events between two notifications, keeping only the latest state of each thing.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value as Json, json};

use super::job::Headway;
use crate::base::Span;
use crate::engine::{Event, NodeReport, SetReport, SetState, Tally};
use crate::template::LogLevel;

const SETS_PER_NOTIFICATION: usize = 2000;
/// A template may log in a loop.
const MESSAGES_PER_NOTIFICATION: usize = 200;

#[derive(Default)]
pub(super) struct Feed {
    nodes: IndexMap<Arc<str>, Node>,
    /// By the indexes of the node and of the set.
    changed_sets: IndexMap<(usize, usize), SetReport>,
    messages: Vec<(LogLevel, String)>,
    /// The node that the progress is about, if it has changed.
    latest: Option<usize>,
}

#[derive(Default)]
struct Node {
    tally: Tally,
    workers: Option<usize>,
    /// What is known once it has ended.
    ending: Map<String, Json>,
    /// What stands before and after the id in a link to one of its jobs.
    link: Option<(String, String)>,
    retries: FxHashMap<usize, Vec<Timestamp>>,
    has_changed: bool,
}

impl Feed {
    pub(super) fn observe(&mut self, event: Event<'_>) {
        match event {
            Event::NodeStarted { node } => _ = self.node(node),
            Event::FanOutStarted { node, sets, done, workers } => {
                let (_, node) = self.node(node);
                (node.tally, node.workers) = (Tally::new(sets, done), Some(workers));
            }
            Event::SetChanged { node, set } => {
                let (index, node) = self.node(node);
                node.tally.count(set);
                if set.state == SetState::Retrying {
                    node.retries.entry(set.index).or_default().push(Timestamp::now());
                }
                self.changed_sets.insert((index, set.index), set.clone());
            }
            Event::JobStarted { node, job_id, link: Some(link), .. } => {
                let around = link.split_once(job_id);
                self.node(node).1.link = around.map(|(head, tail)| (head.into(), tail.into()));
            }
            Event::Message { level, message, .. }
                if level != LogLevel::Debug && self.messages.len() < MESSAGES_PER_NOTIFICATION =>
            {
                self.messages.push((level, message.to_owned()));
            }
            Event::NodeFinished(report) => self.node(&report.node).1.ending = ending(report),
            _ => {}
        }
    }

    fn node(&mut self, unique_id: &str) -> (usize, &mut Node) {
        let known = self.nodes.get_index_of(unique_id);
        let index =
            known.unwrap_or_else(|| self.nodes.insert_full(unique_id.into(), Node::default()).0);
        self.latest = Some(index);
        self.nodes[index].has_changed = true;
        (index, &mut self.nodes[index])
    }

    pub(super) fn headway(&mut self) -> Option<Headway> {
        let (unique_id, Node { tally, .. }) = self.nodes.get_index(self.latest.take()?)?;
        let name = name_of(unique_id);
        let share = (tally.done + tally.failed) * 100 / tally.sets.max(1);
        // With several nodes, the percentage of each would go back and forth.
        let percentage = (self.nodes.len() == 1).then_some(share as u32);
        Some((if tally.sets > 1 { format!("{name}: {tally}") } else { name.into() }, percentage))
    }

    pub(super) fn nodes(&self) -> Json {
        self.nodes.iter().map(|(unique_id, node)| node.describe(unique_id)).collect()
    }

    pub(super) fn take_messages(&mut self) -> Vec<(LogLevel, String)> {
        std::mem::take(&mut self.messages)
    }

    pub(super) fn forget_sets(&mut self) {
        self.changed_sets.clear();
    }

    /// The `nodes`, `sets` and `messages` of the next notification, if anything has changed.
    /// `locate` gives the location of a failed set, from its node, itself and its error's place.
    pub(super) fn take_changes(
        &mut self,
        locate: impl Fn(&str, &SetReport, Span) -> Json,
    ) -> Option<Json> {
        let count = self.changed_sets.len().min(SETS_PER_NOTIFICATION);
        let describe = |((node, _), set): ((usize, usize), SetReport)| {
            let (unique_id, node) = self.nodes.get_index(node)?;
            let values =
                set.values.0.iter().map(|it| (it.name.to_string(), json!(it.value.text())));
            let link = node.link.as_ref().zip(set.job_id.as_ref());
            let error = set.error.as_ref();
            let failure = error.filter(|_| set.state == SetState::Error);
            Some(json!({
                "node": unique_id, "index": set.index, "label": set.values.to_string(),
                "values": Map::from_iter(values), "state": set.state,
                "startedAt": set.started_at, "seconds": set.seconds, "attempts": set.attempts,
                "retriedAt": node.retries.get(&set.index).map_or(&[][..], Vec::as_slice),
                "rows": set.rows, "bytesProcessed": set.bytes_processed,
                "bytesBilled": set.bytes_billed, "error": error.map(|it| &it.message),
                "jobId": set.job_id, "link": link.map(|((head, tail), id)| format!("{head}{id}{tail}")),
                "location": failure.map(|error| locate(unique_id, &set, error.span)),
            }))
        };
        let sets: Vec<Json> = self.changed_sets.drain(..count).filter_map(describe).collect();
        let nodes: Vec<Json> = (self.nodes.iter_mut())
            .filter_map(|(id, node)| {
                std::mem::take(&mut node.has_changed).then(|| node.describe(id))
            })
            .collect();
        let message = |(level, message)| {
            let level = if level == LogLevel::Warning { "warning" } else { "info" };
            json!({"level": level, "message": message})
        };
        let messages: Vec<Json> = self.take_messages().into_iter().map(message).collect();
        let has_news = [&nodes, &sets, &messages].iter().any(|list| !list.is_empty());
        has_news.then(|| json!({"nodes": nodes, "sets": sets, "messages": messages}))
    }
}

impl Node {
    fn describe(&self, unique_id: &str) -> Json {
        let Tally { sets, done, failed, .. } = self.tally;
        let mut node = json!({
            "node": unique_id, "name": name_of(unique_id), "status": "running",
            "sets": sets, "done": done, "failed": failed, "workers": self.workers,
        });
        self.ending.iter().for_each(|(key, value)| node[key] = value.clone());
        node
    }
}

fn ending(report: &NodeReport) -> Map<String, Json> {
    let fields = [
        ("status", json!(report.status)),
        ("relation", json!(report.relation)),
        ("seconds", json!(report.seconds)),
        ("rows", json!(report.rows)),
        ("bytesProcessed", json!(report.bytes_processed)),
        ("bytesBilled", json!(report.bytes_billed)),
        ("notes", json!(report.notes)),
    ];
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// A unique id without its kind and package.
fn name_of(unique_id: &str) -> &str {
    unique_id.splitn(3, '.').last().unwrap_or(unique_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_is_sent_once_in_its_latest_state() {
        let (mut feed, node, sets) = (Feed::default(), "model.shop.m", 4500);
        feed.observe(Event::FanOutStarted { node, sets, done: 0, workers: 8 });
        let link = Some("https://console/?j=bq:US:first&page");
        feed.observe(Event::JobStarted { node, step: "", job_id: "first", link, sql: "" });
        for index in 0..sets {
            for state in [SetState::Running, SetState::Retrying, SetState::Success] {
                let job_id = Some(format!("job{index}").into());
                let set = SetReport { index, state, job_id, ..SetReport::default() };
                feed.observe(Event::SetChanged { node, set: &set });
            }
        }
        let sent: Vec<Json> =
            std::iter::from_fn(|| feed.take_changes(|_, _, _| Json::Null)).collect();
        let counts: Vec<usize> =
            sent.iter().map(|it| it["sets"].as_array().unwrap().len()).collect();
        assert_eq!(counts, [2000, 2000, 500]);
        assert_eq!(sent[0]["nodes"][0]["done"], 4500);
        let last = &sent[2]["sets"][499];
        assert_eq!(last["state"], "success");
        assert_eq!(last["retriedAt"].as_array().unwrap().len(), 1);
        assert_eq!(last["link"], "https://console/?j=bq:US:job4499&page");
    }
}
