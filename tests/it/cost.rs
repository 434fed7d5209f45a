//! `--dry-run` and `--max-bytes`. The stand-in bills 1 GiB for each mention of a table.

use itertools::Itertools;

use crate::exactly_once::writes;
use crate::fixture::{Shop, fan_out};
use crate::support::stand_in::{Config, StandIn};

fn shop(stand_in: &StandIn, config: &str) -> Shop {
    let shop = Shop::behind(stand_in).model(&fan_out(
        3,
        config,
        "",
        "select @n as n, dt from {{ source('raw', 'src') }}",
    ));
    shop.query("create table $ds.src as select date '2026-09-01' as dt");
    shop
}

#[test]
fn a_dry_run_prices_each_set_and_writes_nothing() {
    let stand_in = StandIn::start(Config::default());
    let shop = shop(
        &stand_in,
        "unique_key='n', partition_by={'field': 'dt'}, post_hook='drop table {{ this }}_x'",
    );
    shop.run("run --dry-run")
        .succeeds()
        .says("n=3: 1.00 GiB")
        .says("Total 3.00 GiB, $0.02")
        .says("yet to be created");
    assert_eq!(shop.tables(), "src");
    shop.query("create table $ds.m as select 1 as n, date '2026-09-01' as dt");
    shop.run("run --dry-run")
        .succeeds()
        .says("n=3: at most 3.00 GiB")
        .says("key look-up 1.00 GiB")
        .says("Total at most 10.00 GiB");
    assert!(stand_in.jobs().iter().all(|job| job.id.is_empty()));
    assert!(!shop.path().join("target").exists());
}

#[test]
fn bigquerys_errors_point_at_the_models_own_line_and_column() {
    let shop = Shop::new().model(&fan_out(
        3,
        "",
        "",
        "select\n  @n as n,\n  no_such_column\nfrom unnest([1])",
    ));
    shop.run("run --dry-run").fails().says("no_such_column");
    shop.run("run").fails().says("models/m.sql:4:3");
    shop.query("create table $ds.m (n int64)");
    shop.run("run").fails().says("models/m.sql:4:3");
}

#[test]
fn a_dry_run_stops_a_template_that_writes() {
    let shop = Shop::new().model(
        "{% do run_query('create table ' ~ this.schema ~ '.made (n int64)') %} select 1 as n",
    );
    shop.run("run --dry-run").fails().says("may write");
    assert_eq!(shop.tables(), "");
}

#[test]
fn max_bytes_caps_the_whole_run() {
    let stand_in = StandIn::start(Config::default());
    let shop = shop(&stand_in, "");
    shop.query("create table $ds.m (n int64, dt date)");
    shop.run("run --max-bytes 2GiB").fails().says("would read 3.00 GiB");
    assert!(!stand_in.jobs().iter().any(|job| !job.id.is_empty() && writes(job)));
    // Each set costs 2 GiB with its write.
    shop.run("run --max-bytes 5GiB").fails();
    assert_eq!(shop.rows("select count(*) from $ds.m"), "2");
    shop.run("run --max-bytes 6GiB").succeeds();
}

#[test]
fn a_model_replaces_the_profiles_reservation_and_time_limit() {
    let stand_in = StandIn::start(Config::default());
    let config = "reservation='none', job_execution_timeout_seconds=90";
    let shop =
        Shop::behind(&stand_in).setting("reservation", "projects/p/locations/US/reservations/r");
    shop.model(&fan_out(2, config, "", "select @n as n")).run("run").succeeds();
    let jobs = stand_in.jobs();
    let settings =
        jobs.iter().map(|job| ["reservation", "jobTimeoutMs"].map(|key| &job.configuration[key]));
    assert_eq!(settings.dedup().collect_vec(), [["none", "90000"]]);
}
