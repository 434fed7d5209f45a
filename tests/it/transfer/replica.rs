//! `changes read a | load b`.

use std::time::Duration;

use super::{Running, behind, command, run, shop};
use crate::fixture::{Ran, Shop, wait_until};
use crate::support::storage::Config;

const READ: &str = "changes read $ds.a --position a.json";

fn pipe(shop: &Shop, read: &str, load: &str) -> [std::process::Child; 2] {
    let mut reader = command(shop, read).spawn().unwrap();
    let loader = command(shop, load).stdin(reader.stdout.take().unwrap()).spawn().unwrap();
    [reader, loader]
}

fn sync(shop: &Shop, load: &str) {
    let [reader, loader] = pipe(shop, READ, load);
    Ran::of(loader).succeeds();
    Ran::of(reader).succeeds();
}

fn change(rng: &mut fastrand::Rng, step: usize) -> String {
    let (some, fresh) = (format!("mod(id, 5) = {}", rng.u8(..5)), 1000 * (step + 1));
    match rng.u8(..6) {
        0 => format!("delete $ds.a where {some} and mod(id, 3) = {}", rng.u8(..3)),
        1 => format!("update $ds.a set id = id + {fresh}000 where {some} and id < 30"),
        2 => format!("update $ds.a set v = null, tags = [] where {some}"),
        3 => format!(
            "merge $ds.a t using (select n from unnest(generate_array(1, 30, {})) n) s on t.id = s.n \
             when matched and mod(n, 2) = 0 then delete when matched then update set v = 'm{step}' \
             when not matched then insert (id, v) values (n, 'back{step}')",
            rng.u8(2..7)
        ),
        4 => format!(
            "insert $ds.a select {fresh} + n, 'new', [n] from unnest(generate_array(1, 20)) n"
        ),
        _ => format!("update $ds.a set v = 'u{step}', tags = [{step}, id] where {some}"),
    }
}

#[test]
fn a_replica_ends_equal_to_its_table_however_the_pipe_is_killed() {
    let shop = shop();
    shop.query(
        "create table $ds.a (id int64, v string, tags array<int64>, primary key (id) not enforced);
         insert $ds.a select n, 'first', [n] from unnest(generate_array(1, 30)) n",
    );
    run(&shop, "changes enable $ds.a").succeeds();
    let load = "load $ds.b --like $ds.a --batch-count 9";
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut rng = fastrand::Rng::with_seed(1);
            for step in 0..24 {
                shop.query(&change(&mut rng, step));
                std::thread::sleep(Duration::from_millis(rng.u64(..400)));
            }
        });
        let (mut rng, mut kills) = (fastrand::Rng::with_seed(2), 0);
        while kills < 6 || !writer.is_finished() {
            let mut ends =
                pipe(&shop, &format!("{READ} --follow --interval 20ms"), load).map(Running);
            std::thread::sleep(Duration::from_millis(rng.u64(100..2000)));
            // One end dies first, and the other goes on for a moment.
            ends[rng.usize(..2)].0.kill().unwrap();
            std::thread::sleep(Duration::from_millis(rng.u64(..300)));
            kills += 1;
        }
    });
    sync(&shop, load);
    let rows = |table| shop.rows(&format!("select * from $ds.{table} order by id"));
    assert!(rows("a").len() > 1000);
    assert_eq!(rows("b"), rows("a"));
}

#[test]
#[cfg(target_os = "linux")]
fn the_position_waits_for_the_commit_and_an_unfinished_snapshot_is_taken_back() {
    let (stuck, storage) = behind(Config::default(), "id int64, primary key (id) not enforced");
    let shop = shop();
    shop.query(
        "create table $ds.a (id int64, primary key (id) not enforced) options (enable_change_history = true);
         insert $ds.a values (1), (2);
         create table $ds.b (id int64, primary key (id) not enforced)",
    );
    storage.hold(true);
    let mut reader = command(&shop, READ).spawn().unwrap();
    let loader =
        command(&stuck, "load $ds.t").stdin(reader.stdout.take().unwrap()).spawn().unwrap();
    wait_until("the rows are on their way", || storage.seen().requests.iter().sum::<usize>() == 2);
    drop(Running(loader));
    Ran::of(reader).fails().says("the position stays where it was");

    // As if the load had committed a row that is then deleted.
    shop.query("insert $ds.b values (1); delete $ds.a where id = 1");
    sync(&shop, "load $ds.b");
    assert_eq!(shop.rows("select id from $ds.b"), "2");
}

#[test]
fn a_replica_of_a_table_with_no_key_gets_its_appends_and_its_new_columns() {
    let shop = shop();
    shop.query("create table $ds.a (n int64); insert $ds.a values (1), (1)");
    let load = "load $ds.b --like $ds.a --add-columns";
    sync(&shop, load);
    shop.query("alter table $ds.a add column day date; insert $ds.a values (2, '2026-09-01')");
    sync(&shop, load);
    let rows = shop.rows("select n, extract(year from day), length(_iio_id) from $ds.b order by n");
    assert_eq!(rows, "1 NULL 64, 1 NULL 64, 2 2026 64");
}
