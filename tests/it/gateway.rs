//! The gateway, on a real PostgreSQL that `scripts/postgres` starts once for the test process.

mod adapter;
mod changed;
mod cloud_sql;
mod commands;
mod google;
mod pages;
mod pooler;
mod service;
mod templates;

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use itertools::Itertools;
use serde_json::{Value as Json, json};
use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::fixture::Shop;
use crate::support::stand_in::{Config, StandIn};
use crate::support::{RUNTIME, block_on, emulator, http};

/// A project behind a stand-in, with a database of its own.
pub struct Gate {
    shop: Shop,
    stand_in: StandIn,
    database: String,
    client: tokio_postgres::Client,
}

/// `gateway serve`, which is killed when this is dropped.
struct Served {
    url: String,
    process: Child,
}

/// The server stops when this process ends, which closes its standard input.
fn port() -> u16 {
    static SERVER: LazyLock<(u16, Child)> = LazyLock::new(|| {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/postgres"));
        let mut process = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        (first_line(&mut process).parse().expect("PostgreSQL starts"), process)
    });
    SERVER.0
}

fn first_line(process: &mut Child) -> String {
    BufReader::new(process.stdout.as_mut().unwrap())
        .lines()
        .next()
        .map_or(String::new(), Result::unwrap)
}

fn url_of(database: &str) -> String {
    format!("postgresql://postgres@127.0.0.1:{}/{database}", port())
}

fn connect(database: &str) -> tokio_postgres::Client {
    let (client, connection) = block_on(tokio_postgres::connect(&url_of(database), NoTls)).unwrap();
    RUNTIME.spawn(connection);
    client
}

/// The emulator has this machine's clock.
fn now() -> String {
    dbt_fanout::gateway::Time::now().to_string().replace(' ', "T")
}

impl Gate {
    fn new() -> Gate {
        let (stand_in, database) = (StandIn::start(Config::default()), emulator::dataset_name());
        block_on(connect("postgres").batch_execute(&format!("CREATE DATABASE {database}")))
            .unwrap();
        let shop = Shop::behind(&stand_in).setting("gateway", json!({"url": url_of(&database)}));
        Gate { shop, stand_in, client: connect(&database), database }
    }

    /// With the source `raw.src`, partitioned by the day `dt`, which has a row on 1 and on 2 September.
    pub fn with_source() -> Gate {
        let gate = Gate::new();
        gate.query("create table $ds.src (id int64, dt date, v int64) partition by dt");
        gate.query("insert $ds.src values (1, '2026-09-01', 10), (2, '2026-09-02', 20)");
        gate
    }

    fn setting(self, key: &str, value: Json) -> Gate {
        Gate { shop: self.shop.setting(key, value), ..self }
    }

    /// The rows of a statement to PostgreSQL, as `1 a, 2 b`.
    #[track_caller]
    fn sql(&self, sql: &str) -> String {
        let row = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|it| row.get(it).unwrap_or("NULL")).join(" "))
            }
            _ => None,
        };
        block_on(self.client.simple_query(sql)).unwrap().iter().filter_map(row).join(", ")
    }

    /// Each window's status and partitions.
    fn log(&self) -> String {
        self.sql("select status, partition_ids from change_tracking_log order by id")
    }

    /// What `gateway …` prints for scripts. `$ds` stands for the dataset.
    #[track_caller]
    fn json(&self, line: &str) -> Json {
        let ran =
            self.run(&format!("gateway {} --format json", line.replace("$ds", &self.dataset)));
        serde_json::from_str(&ran.succeeds().stdout).unwrap()
    }

    /// Pools `raw.src`, and gives the status and the partitions.
    #[track_caller]
    fn pool(&self) -> String {
        let pooled = &self.json("pool raw.src")[0];
        format!("{} {}", pooled["status"], pooled["partition_ids"]).replace('"', "")
    }

    fn serve(&self, arguments: &[&str]) -> Served {
        Served::start(self.command(&[&["gateway", "serve", "--port", "0"], arguments].concat()))
    }

    fn relation(&self, table: &str) -> Json {
        json!({"project": emulator::PROJECT, "dataset": self.dataset, "table": table})
    }
}

impl Deref for Gate {
    type Target = Shop;

    fn deref(&self) -> &Shop {
        &self.shop
    }
}

impl Served {
    fn start(mut command: Command) -> Served {
        let mut process = command.stderr(Stdio::inherit()).spawn().unwrap();
        let url =
            first_line(&mut process).strip_prefix("Listening on ").expect("it listens").to_owned();
        Served { url, process }
    }

    fn get(&self, path: &str) -> (u16, Json) {
        send(http().get(format!("{}{path}", self.url)))
    }

    fn post(&self, path: &str, body: Json) -> (u16, Json) {
        send(http().post(format!("{}{path}", self.url)).json(&body))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn send(request: reqwest::RequestBuilder) -> (u16, Json) {
    block_on(async {
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    })
}
