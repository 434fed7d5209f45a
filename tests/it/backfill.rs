//! `--set`, `--range` and `--batch`.

use std::time::Duration;

use serde_json::json;

use crate::exactly_once::writes;
use crate::fixture::{Shop, daily, each, fan_out};
use crate::support::stand_in::{Backend, Config, StandIn};

#[test]
fn sets_and_ranges_replace_the_models_own_and_keep_its_types() {
    let config = "materialized='incremental_ext', execute_ext={'variable_set_sql': \"select 1 as n, 'a' as s\"}";
    let shop =
        Shop::new().model(&format!("{{{{ config({config}) }}}} select @n + 0 as n, @s as s"));
    shop.run("run --range n=5..6 --set s=007 --set s=it's,ok").succeeds();
    assert_eq!(
        shop.rows("select n, s from $ds.m order by 1, 2"),
        "5 007, 5 it's,ok, 6 007, 6 it's,ok"
    );
    shop.run("run --set n=x,s=a").fails().says("`x` is not a valid INT64");
    shop.run("run --set n=1").fails().says("`@s` has no value");
    shop.run("run --set n=1,s=a,z=2").fails().says("no parameter `z`");
    shop.run("run --set n=1,s=a --full-refresh").fails().says("would erase");
    assert_eq!(shop.rows("select count(*) from $ds.m"), "4");
}

#[test]
fn batches_leave_the_rows_of_separate_jobs() {
    let merge = |config| {
        fan_out(
            5,
            config,
            "'worker_pool_size': 1",
            "select id, dt, v * @n as v from {{ source('raw', 'src') }} where mod(v, 5) + 1 = @n",
        )
    };
    let models = [
        (
            daily(
                "",
                "select id, dt, v from {{ source('raw', 'src') }} where dt between @day and date_add(@day, interval 1 day)",
            ),
            " --range day=2026-09-01..2026-09-05",
        ),
        (merge(""), ""),
        (merge("unique_key='id', partition_by={'field': 'dt'}, merge_exclude_columns=['dt']"), ""),
    ];
    each(
        &(0..6).collect::<Vec<u64>>(),
        |seed| format!("seed {seed}"),
        |&seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            // Ids repeat across sets and never within one, and some days and sets have no rows.
            let rows: Vec<String> = (0..8)
                .map(|v| {
                    format!(
                        "({}, date '2026-09-0{}', {v})",
                        v % 4,
                        rng.choice([1, 2, 5, 6]).unwrap()
                    )
                })
                .collect();
            let (model, range) = &models[seed as usize % 3];
            let [alone, batched] = [String::new(), format!(" --batch {}", rng.usize(2..6))].map(|batch| {
            let shop = Shop::new().model(model);
            shop.query(&format!("create table $ds.src (id int64, dt date, v int64); insert into $ds.src values {}", rows.join(", ")));
            shop.query("create table $ds.m as select 1 id, date '2026-09-03' dt, -1 v union all select 9, date '2026-08-31', -1");
            shop.run(&format!("run{range}{batch}")).succeeds();
            shop.rows("select * from $ds.m order by 1, 2, 3")
        });
            assert_eq!(alone, batched);
        },
    );
}

#[test]
fn a_batch_is_one_merge_with_no_transaction() {
    let stand_in = StandIn::start(Config::default());
    let shop = Shop::behind(&stand_in).model(&daily("", "select @day as dt"));
    shop.run("run --range day=2026-09-01..2026-09-10 --batch 4").succeeds();
    let jobs: Vec<_> = stand_in.jobs().into_iter().filter(writes).collect();
    assert_eq!(jobs.len(), 3);
    assert!(
        jobs.iter()
            .all(|job| job.sql.matches("MERGE").count() == 1 && !job.sql.contains("TRANSACTION"))
    );
    assert_eq!(shop.set_results("rows"), json!(vec![1; 10]));
}

#[test]
fn a_failing_batch_is_split_to_name_the_set() {
    let shop = Shop::new().model(&fan_out(7, "", "", "select if(@n = 5, error('no'), @n) as n"));
    shop.run("run --batch 7").fails().says("the set n=5 failed");
    assert_eq!(shop.rows("select n from $ds.m order by n"), "1, 2, 3, 4, 6, 7");
}

#[test]
fn batches_keep_within_the_limit_on_a_querys_size() {
    let stand_in =
        StandIn::start(Config { backend: Backend::Nothing(&["n"]), ..Config::default() });
    let shop = Shop::at(stand_in.endpoint(), "dev".into()).model(&fan_out(
        40,
        "",
        "",
        &format!("select @n as n -- {}", "x".repeat(100_000)),
    ));
    shop.run("run --batch 40").succeeds();
    let sizes: Vec<usize> =
        stand_in.jobs().iter().filter(|job| writes(job)).map(|job| job.sql.len()).collect();
    assert!(sizes.len() < 8 && sizes.iter().all(|&size| size < 1_000_000), "{sizes:?}");
}

#[test]
fn batching_is_refused_where_the_rows_could_differ() {
    for (config, sql, why) in [
        ("", "select @n as n from {{ this }}", "reads its own table"),
        (
            "sql_header='declare x int64 default @n;'",
            "select @n as n",
            "`sql_header` uses a parameter",
        ),
        ("materialized='script'", "select @n", "cannot be batched"),
    ] {
        Shop::offline().model(&fan_out(2, config, "", sql)).run("run --batch 2").fails().says(why);
    }
}

#[test]
fn the_summary_names_emptied_partitions_and_discarded_rows() {
    let shop = Shop::new().model(&daily(
        "",
        "select date '2026-09-01' as dt from unnest([1]) where @day < '2026-09-03'",
    ));
    shop.run("run")
        .succeeds()
        .says("left their partitions empty: day=2026-09-02; day=2026-09-03")
        .says("discarded: day=2026-09-02 (1)");
}

#[test]
fn a_long_serial_overwrite_hints_at_batches() {
    let shop = Shop::offline().model(&daily("", "select @day as dt"));
    shop.run("preview m --range day=2026-01..2026-01").succeeds().says("31 sets").says("--batch");
    assert!(!shop.run("preview m").stdout.contains("--batch"));
}

#[test]
fn expired_partitions_and_row_access_policies_are_refused() {
    let stand_in = StandIn::start(Config::default());
    let shop = Shop::behind(&stand_in).model(&daily("", "select @day as dt"));
    shop.run("run").succeeds();
    let table = format!("{}.m", shop.dataset);
    stand_in.add_row_access_policy(&table);
    shop.run("run --full-refresh").fails().says("row access policies");
    shop.run("run --full-refresh --drop-row-access-policies").succeeds();
    stand_in.expire_partitions(&table, Duration::from_secs(30 * 86_400));
    shop.run("run --range day=2020-01-01..2020-01-03").fails().says("have expired");
    shop.run("run --set day=2999-01-01").succeeds();
    assert_eq!(shop.rows("select count(*) from $ds.m"), "4");
}
