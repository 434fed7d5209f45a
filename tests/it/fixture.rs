//! A dbt project in a temporary directory, and the built binary to run in it.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use crate::support::emulator;
use crate::support::stand_in::StandIn;

/// The project `shop`, with a dataset of its own, and a source `raw` with the tables `src` and `shards`.
pub struct Shop {
    directory: tempfile::TempDir,
    pub dataset: String,
    target: Json,
    query: Box<Query>,
    _cleanup: Option<Cleanup>,
}

/// Drops a dataset, since every query of the emulator's takes longer with each table that it holds.
struct Cleanup(String);

impl Drop for Cleanup {
    fn drop(&mut self) {
        _ = emulator::try_query(&format!("drop schema {} cascade", self.0));
    }
}

type Query = dyn Fn(&str) -> Vec<Vec<Option<String>>> + Send + Sync;

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Shop {
    /// On the emulator.
    pub fn new() -> Shop {
        Shop::at(emulator::endpoint(), emulator::dataset()).with_cleanup()
    }

    /// With an endpoint where nothing listens.
    pub fn offline() -> Shop {
        Shop::at("http://127.0.0.1:9", "dev".into())
    }

    pub fn behind(stand_in: &StandIn) -> Shop {
        let dataset = emulator::dataset();
        Shop::elsewhere(stand_in.target(&dataset), dataset, emulator::query).with_cleanup()
    }

    fn with_cleanup(self) -> Shop {
        Shop { _cleanup: Some(Cleanup(self.dataset.clone())), ..self }
    }

    pub fn at(endpoint: &str, dataset: String) -> Shop {
        let target = json!({
            "type": "bigquery", "method": "oauth-secrets", "token": "x", "project": emulator::PROJECT,
            "dataset": dataset, "api_endpoint": endpoint,
        });
        Shop::elsewhere(target, dataset, emulator::query)
    }

    /// `query` reaches the warehouse of `target`.
    pub fn elsewhere(
        target: Json,
        dataset: String,
        query: impl Fn(&str) -> Vec<Vec<Option<String>>> + Send + Sync + 'static,
    ) -> Shop {
        let shop = Shop {
            directory: tempfile::tempdir().unwrap(),
            dataset,
            target,
            query: Box::new(query),
            _cleanup: None,
        };
        shop.write("dbt_project.yml", "name: shop\nprofile: shop\n");
        let sources = "sources:\n- name: raw\n  schema: '{{ target.schema }}'\n  tables: [{name: src}, {name: shards}]\n";
        shop.write("models/sources.yml", sources);
        shop.setting("threads", 4).setting("job_retries", 0)
    }

    /// Sets a key of the profile's target.
    pub fn setting(mut self, key: &str, value: impl Into<Json>) -> Shop {
        self.target[key] = value.into();
        let profiles = json!({"shop": {"target": "dev", "outputs": {"dev": self.target}}});
        self.write("profiles.yml", &profiles.to_string());
        self
    }

    /// Writes `models/m.sql`.
    pub fn model(self, text: &str) -> Shop {
        self.write("models/m.sql", text);
        self
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dbt-fanout"));
        command
            .args(arguments)
            .current_dir(self.path())
            .env("NO_COLOR", "1")
            .env("DBT_PROFILES_DIR", self.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `line` is split at its spaces.
    pub fn spawn(&self, line: &str) -> Child {
        self.command(&line.split(' ').collect::<Vec<_>>()).spawn().unwrap()
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(self.spawn(line))
    }

    pub fn run_with(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(arguments).spawn().unwrap())
    }

    /// `$ds` stands for the dataset.
    pub fn query(&self, sql: &str) -> Vec<Vec<Option<String>>> {
        (self.query)(&sql.replace("$ds", &self.dataset))
    }

    /// The rows, as `1 a, 2 b`.
    pub fn rows(&self, sql: &str) -> String {
        let row = |row: &Vec<Option<String>>| {
            row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join(" ")
        };
        self.query(sql).iter().map(row).collect::<Vec<_>>().join(", ")
    }

    pub fn tables(&self) -> String {
        self.rows("select table_name from $ds.INFORMATION_SCHEMA.TABLES order by 1")
    }

    pub fn results(&self) -> Json {
        serde_json::from_str(&self.read("target/run_results.json")).unwrap()
    }

    /// One field of each set of the first node in `run_results.json`.
    pub fn set_results(&self, field: &str) -> Json {
        self.results()["results"][0]["adapter_response"]["sets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|set| set[field].clone())
            .collect()
    }
}

impl Ran {
    pub fn of(child: Child) -> Ran {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}", self.output());
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Ran {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(self) -> Ran {
        self.exits(1)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(self.output().contains(text), "no {text:?} in:\n{}", self.output());
        self
    }
}

/// A fan-out of `sql` over `@n` from 1 to `sets`. `config` and `execute_ext` add arguments and keys.
pub fn fan_out(sets: usize, config: &str, execute_ext: &str, sql: &str) -> String {
    let config =
        if config.is_empty() { String::new() } else { format!("{{{{ config({config}) }}}}") };
    let sets = format!(
        "{{% set sets = [] %}}{{% for n in range({sets}) %}}{{% do sets.append({{'n': n + 1}}) %}}{{% endfor %}}"
    );
    format!(
        "{sets}{{{{ config(materialized='incremental_ext', execute_ext={{'variable_set_values': sets, {execute_ext}}}) }}}}{config}\n{sql}"
    )
}

/// An overwrite of `sql` by the day in its column `dt`, for `@day` from 1 to 3 September 2026.
pub fn daily(config: &str, sql: &str) -> String {
    let sets = "[{'day': '2026-09-01'}, {'day': '2026-09-02'}, {'day': '2026-09-03'}]";
    format!(
        "{{{{ config(materialized='incremental_ext', incremental_strategy='insert_overwrite', partition_by={{'field': 'dt'}}, \
         execute_ext={{'variable_set_values': {sets}, 'variable_set_types': {{'day': 'DATE'}}}}, {config}) }}}}\n{sql}"
    )
}

#[track_caller]
pub fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Runs `test` on each of `items`, a few at a time, and names every one that fails.
pub fn each<T: Sync>(items: &[T], name: impl Fn(&T) -> String + Sync, test: impl Fn(&T) + Sync) {
    let (queue, failed) =
        (parking_lot::Mutex::new(items.iter()), parking_lot::Mutex::new(Vec::new()));
    let next = || queue.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Some(item) = next() {
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(item)))
                        .is_err()
                    {
                        failed.lock().push(name(item));
                    }
                }
            });
        }
    });
    assert!(!items.is_empty());
    assert_eq!(failed.into_inner(), Vec::<String>::new());
}
