//! One emulator for the whole test process, which stops when the process ends. Everything here
//! blocks, so none of it may be called from async code.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use dbt_fanout::warehouse::Emulator;
use serde_json::{Value as Json, json};

use super::{block_on, http};

pub const PROJECT: &str = "local";

pub fn endpoint() -> &'static str {
    shared().endpoint()
}

pub fn storage_endpoint() -> &'static str {
    shared().storage_endpoint()
}

fn shared() -> &'static Emulator {
    static SHARED: LazyLock<(Emulator, File)> = LazyLock::new(|| {
        let (directory, claim) = empty_directory();
        (block_on(Emulator::start(&directory)).unwrap(), claim)
    });
    &SHARED.0
}

/// The name of a dataset that does not exist yet.
pub fn dataset_name() -> String {
    format!("d{}", &uuid::Uuid::new_v4().simple().to_string()[..10])
}

/// A new, empty dataset.
pub fn dataset() -> String {
    let name = dataset_name();
    query(&format!("CREATE SCHEMA {name}"));
    name
}

/// The rows of `sql`, each cell as the API spells it. It bypasses the client under test.
#[track_caller]
pub fn query(sql: &str) -> Vec<Vec<Option<String>>> {
    match try_query(sql) {
        Ok(rows) => rows,
        Err(message) => panic!("{sql}: {message}"),
    }
}

pub fn try_query(sql: &str) -> Result<Vec<Vec<Option<String>>>, String> {
    let url = format!("{}/bigquery/v2/projects/{PROJECT}/queries", endpoint());
    let body = json!({"query": sql, "useLegacySql": false, "timeoutMs": 120_000});
    let send = async { http().post(url).json(&body).send().await?.json::<Json>().await };
    let reply = block_on(send).unwrap();
    if reply["jobComplete"] != true {
        return Err(reply["error"]["message"].as_str().unwrap_or("timed out").to_owned());
    }
    let items = |list: &Json| list.as_array().cloned().unwrap_or_default();
    let text = |cell: &Json| match &cell["v"] {
        Json::Null => None,
        Json::String(text) => Some(text.clone()),
        nested => Some(nested.to_string()),
    };
    Ok(items(&reply["rows"])
        .iter()
        .map(|row| items(&row["f"]).iter().map(text).collect())
        .collect())
}

/// A static is never dropped, so each process clears the data that an earlier one left.
fn empty_directory() -> (PathBuf, File) {
    let claim = |slot: u32| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("emulator-{slot}"));
        fs::create_dir_all(&directory).unwrap();
        let claim = File::create(directory.join("test.lock")).unwrap();
        claim.try_lock().ok()?;
        // The earlier emulator may still be stopping.
        File::create(directory.join("running.lock")).unwrap().try_lock().ok()?;
        _ = fs::remove_dir_all(directory.join("data"));
        Some((directory, claim))
    };
    (0..).find_map(claim).unwrap()
}
