//! `changes` and `load`, as a user runs them.

mod changes;
mod input;
mod load;
mod replica;
mod streams;
mod types;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::Value as Json;

use crate::fixture::{Ran, Shop};
use crate::support::emulator;
use crate::support::storage::{Config, Storage};

fn shop() -> Shop {
    Shop::new().setting("storage_endpoint", emulator::storage_endpoint())
}

/// With a table `t` of these columns, whose rows go to a stand-in.
fn behind(config: Config, columns: &str) -> (Shop, Storage) {
    let storage = Storage::start(config);
    let shop = Shop::new().setting("storage_endpoint", storage.endpoint());
    shop.query(&format!("create table $ds.t ({columns})"));
    (shop, storage)
}

/// `line` is split at its spaces, and `$ds` stands for the dataset.
fn command(shop: &Shop, line: &str) -> Command {
    shop.command(&line.replace("$ds", &shop.dataset).split(' ').collect::<Vec<_>>())
}

fn run(shop: &Shop, line: &str) -> Ran {
    Ran::of(command(shop, line).spawn().unwrap())
}

/// Runs `load` with `input` on its standard input.
fn load(shop: &Shop, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
    let path = shop.path().join("stdin");
    std::fs::write(&path, input).unwrap();
    let mut command = command(shop, &format!("load {arguments}"));
    Ran::of(command.stdin(std::fs::File::open(path).unwrap()).spawn().unwrap())
}

fn table_url(shop: &Shop, table: &str) -> String {
    let (endpoint, dataset) = (emulator::endpoint(), &shop.dataset);
    format!("{endpoint}/bigquery/v2/projects/local/datasets/{dataset}/tables/{table}")
}

/// `{"n":1}` and so on, one to a line.
fn numbered(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn json_lines(text: &str) -> Vec<Json> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A process that is killed when dropped.
struct Running(Child);

impl Running {
    fn start(shop: &Shop, line: &str) -> Running {
        Running(command(shop, line).stdin(Stdio::piped()).spawn().unwrap())
    }

    fn give(&mut self, text: &str) {
        self.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Gives the next line of its output each time it is called.
    fn lines(&mut self) -> impl Fn() -> Json + use<> {
        let (output, (sender, lines)) = (self.0.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            BufReader::new(output).lines().try_for_each(|it| sender.send(it))
        });
        move || {
            serde_json::from_str(&lines.recv_timeout(Duration::from_secs(120)).unwrap().unwrap())
                .unwrap()
        }
    }

    /// Closes its input, and says whether it then succeeds.
    fn finish(mut self) -> bool {
        self.0.wait().unwrap().success()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
