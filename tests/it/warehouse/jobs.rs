//! Jobs on the emulator.

use dbt_fanout::base::{Column, Kind, Parameter, Scalar, ScalarType, Value, VariableSet};
use dbt_fanout::warehouse::{Cause, JobRef, Query, Session, Work};
use expect_test::expect;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::{client, run, select, sql, succeed, table};
use crate::support::block_on;
use crate::support::emulator::{dataset, query};

#[test]
fn every_scalar_comes_back_as_it_was_sent() {
    let client = client();
    let values = [
        (ScalarType::String, "é \"'\n"),
        (ScalarType::Bytes, "AP8="),
        (ScalarType::Int64, "-9223372036854775808"),
        (ScalarType::Float64, "0.30000000000000004"),
        (ScalarType::Float64, "-inf"),
        (ScalarType::Float64, "nan"),
        (ScalarType::Numeric, "99999999999999999999999999999.000000001"),
        (ScalarType::BigNumeric, "0.000000000000000001"),
        (ScalarType::Bool, "true"),
        (ScalarType::Date, "0001-01-01"),
        (ScalarType::Time, "23:59:59.000001"),
        (ScalarType::DateTime, "2026-09-01T14:00:00.123456"),
        (ScalarType::Timestamp, "9999-12-31 23:59:59.999999+00:00"),
        (ScalarType::Timestamp, "1969-12-31 23:59:59.999999+00:00"),
        (ScalarType::Json, r#"{"a":[1,null]}"#),
        (ScalarType::Geography, "POINT(1 2)"),
    ];
    let parameters = values.iter().enumerate().map(|(index, &(data_type, text))| Parameter {
        name: format!("p{index}").into(),
        value: Scalar::new(data_type, &text.into()).unwrap(),
    });
    let columns = (0..values.len()).map(|index| format!("@p{index} AS c{index}")).join(", ");
    let parameters = VariableSet(parameters.collect());
    let work = Work::Query(Query { parameters, ..Query::new(format!("SELECT {columns}")) });
    let result = block_on(client.rows(&succeed(&client, &work).reference, None)).unwrap();
    let cells = result.columns.iter().zip(&result.rows[0]);
    let got = cells.map(|(column, cell)| (column.data_type.as_scalar().unwrap(), cell.to_string()));
    assert_eq!(got.collect_vec(), values.map(|(data_type, text)| (data_type, text.to_owned())));
    assert!(matches!(result.rows[0][12].kind, Kind::Timestamp(_)));
}

#[test]
fn nested_values_and_nulls_are_decoded() {
    let rows = select(
        &client(),
        "SELECT [STRUCT(1 AS a, ['x'] AS b), STRUCT(NULL AS a, ['y'] AS b)], CAST(NULL AS DATE),
           RANGE(DATE '2026-09-01', NULL), INTERVAL 3 DAY",
    );
    let expected = r#"[{"a":1,"b":["x"]},{"a":null,"b":["y"]}] null {"start":"2026-09-01","end":null} 0-0 3 0:0:0"#;
    assert_eq!(rows, [expected]);
}

#[test]
fn an_empty_result_has_columns_also_from_a_script() {
    let client = client();
    let empty = "SELECT 1 AS n FROM UNNEST([1]) WHERE FALSE";
    for text in [empty.to_owned(), format!("BEGIN DECLARE x INT64; {empty}; END")] {
        let result = block_on(client.rows(&succeed(&client, &sql(&text)).reference, None)).unwrap();
        assert_eq!(
            (result.columns, result.rows),
            (vec![Column::new("n", ScalarType::Int64)], vec![])
        );
    }
}

#[test]
fn a_job_sent_twice_runs_once() {
    let (client, dataset, cancel) = (client(), dataset(), CancellationToken::new());
    query(&format!("CREATE TABLE {dataset}.t (n INT64)"));
    let (job, insert) = (JobRef::fresh(None), sql(&format!("INSERT {dataset}.t VALUES (1)")));
    assert!(block_on(client.attach(&job, &cancel)).unwrap().is_none());
    let thrice = (0..3).map(|_| client.run(&job, &insert, &cancel));
    for ended in block_on(futures_util::future::join_all(thrice)) {
        assert_eq!(ended.unwrap().rows_affected, Some(1));
    }
    assert!(block_on(client.attach(&job, &cancel)).unwrap().is_some());
    assert_eq!(select(&client, &format!("SELECT COUNT(*) FROM {dataset}.t")), ["1"]);
}

#[test]
fn a_failed_scripts_children_tell_what_it_committed() {
    let (client, dataset) = (client(), dataset());
    query(&format!("CREATE TABLE {dataset}.t (n INT64)"));
    let script = format!(
        "BEGIN
           CREATE TEMP TABLE staged AS SELECT 1 AS n;
           INSERT staged VALUES (2);
           BEGIN TRANSACTION;
           MERGE {dataset}.t t USING staged s ON FALSE WHEN NOT MATCHED THEN INSERT (n) VALUES (n);
           COMMIT TRANSACTION;
           BEGIN TRANSACTION;
           DELETE FROM {dataset}.t WHERE TRUE;
           SELECT ERROR('no');
           COMMIT TRANSACTION;
         END"
    );
    let job = run(&client, &sql(&script));
    assert_eq!(job.failure.unwrap().position, Some((9, 12)));
    let children = block_on(client.children(&job.reference)).unwrap();
    let transactions = children.iter().map(|it| &it.transaction_id).unique().collect_vec();
    let lines = children.iter().map(|child| {
        format!(
            "{} rows={:?} transaction={:?} permanent={} failed={}\n",
            child.statement_type.as_deref().unwrap(),
            child.rows_affected,
            transactions.iter().position(|&id| *id == child.transaction_id).filter(|&it| it > 0),
            child.writes_permanent_object(),
            child.failure.is_some(),
        )
    });
    expect![[r#"
        CREATE_TABLE_AS_SELECT rows=None transaction=None permanent=false failed=false
        INSERT rows=Some(1) transaction=None permanent=false failed=false
        BEGIN_TRANSACTION rows=None transaction=Some(1) permanent=false failed=false
        MERGE rows=Some(2) transaction=Some(1) permanent=true failed=false
        COMMIT_TRANSACTION rows=None transaction=Some(1) permanent=false failed=false
        BEGIN_TRANSACTION rows=None transaction=Some(2) permanent=false failed=false
        DELETE rows=Some(2) transaction=Some(2) permanent=true failed=false
        SELECT rows=None transaction=Some(2) permanent=false failed=true
    "#]]
    .assert_eq(&lines.collect::<String>());
    assert_eq!(select(&client, &format!("SELECT COUNT(*) FROM {dataset}.t")), ["2"]);
}

#[test]
fn the_emulators_errors_have_causes_and_places() {
    let client = client();
    for (text, cause, position) in [
        ("SELECT 1;\nSELECT a,\n  nope FROM (SELECT 1 AS a)", Cause::Analysis, Some((3, 3))),
        ("SELECT 1;\n  SELECT nope(1)", Cause::Analysis, Some((2, 10))),
        ("SELECT 1;\nSELECT (1", Cause::Syntax, Some((2, 9))),
        ("IF TRUE THEN\nSELECT nope; END IF", Cause::Other, Some((2, 8))),
        ("SELECT CAST('x' AS INT64)", Cause::Other, Some((1, 1))),
        ("SELECT * FROM nowhere.t", Cause::NotFound, None),
    ] {
        let failure = run(&client, &sql(text)).failure.unwrap();
        assert_eq!((failure.cause, failure.position), (cause, position), "{failure}");
    }
}

#[test]
fn a_session_holds_a_transaction_across_jobs_and_a_rival_conflicts() {
    let (client, dataset) = (client(), dataset());
    query(&format!("CREATE TABLE {dataset}.t AS SELECT 1 AS n"));
    let within = |session, text: &str| Work::Query(Query { session, ..Query::new(text) });
    let id = succeed(&client, &within(Session::Create, "BEGIN TRANSACTION")).session_id.unwrap();
    let update = format!("UPDATE {dataset}.t SET n = n + 1 WHERE TRUE");
    succeed(&client, &within(Session::Join(id.clone()), &update));
    assert_eq!(select(&client, &format!("SELECT n FROM {dataset}.t")), ["1"]);
    query(&update);
    let commit = run(&client, &within(Session::Join(id), "COMMIT TRANSACTION"));
    assert_eq!(commit.failure.map(|it| it.cause), Some(Cause::Conflict));
}

#[test]
fn a_running_script_can_be_cancelled() {
    let (client, cancel, job) = (client(), CancellationToken::new(), JobRef::fresh(None));
    let endless = sql("LOOP SELECT 1; END LOOP");
    let cancel_once_started = async {
        while client.children(&job).await.unwrap().is_empty() {}
        cancel.cancel();
    };
    let both = async { tokio::join!(client.run(&job, &endless, &cancel), cancel_once_started) };
    assert_eq!(block_on(both).0.unwrap().failure.unwrap().cause, Cause::Cancelled);
}

#[test]
fn a_load_replaces_rows_and_columns() {
    let (client, dataset) = (client(), dataset());
    query(&format!("CREATE TABLE {dataset}.t AS SELECT TRUE AS old"));
    let load = |csv: &str| Work::Load {
        table: table(&dataset, "t"),
        columns: vec![Column::new("n", ScalarType::Int64), Column::new("s", ScalarType::String)],
        csv: csv.into(),
    };
    let rows = || {
        let job = succeed(&client, &sql(&format!("SELECT s FROM {dataset}.t ORDER BY n")));
        block_on(client.rows(&job.reference, None)).unwrap().rows.concat()
    };
    let job = succeed(&client, &load("1,\"a\r\nb, \"\"é\"\"\"\n2,\n3,--\n"));
    assert_eq!(job.rows_affected, Some(3));
    assert_eq!(rows(), ["a\r\nb, \"é\"".into(), Value::NULL, "--".into()]);
    assert!(run(&client, &load("x,y\n")).failure.is_some());
    assert_eq!(rows().len(), 3);
    succeed(&client, &load(""));
    assert_eq!(rows(), []);
}

#[test]
fn a_copy_replaces_a_table_or_one_partition() {
    let (client, dataset) = (client(), dataset());
    let create = |name: &str, n: u32| {
        query(&format!(
            "CREATE TABLE {dataset}.{name} PARTITION BY d AS
             SELECT d, {n} AS n FROM UNNEST([DATE '2026-09-01', DATE '2026-09-02']) d"
        ))
    };
    let copy = |from, to| {
        succeed(&client, &Work::Copy { from: table(&dataset, from), to: table(&dataset, to) });
        select(&client, &format!("SELECT n FROM {dataset}.t ORDER BY d"))
    };
    create("one", 1);
    create("two", 2);
    assert_eq!(copy("one", "t"), ["1", "1"]);
    assert!(block_on(client.table(&table(&dataset, "t"))).unwrap().unwrap().partitioning.is_some());
    assert_eq!(copy("two$20260902", "t$20260902"), ["1", "2"]);
    assert_eq!(copy("two", "t"), ["2", "2"]);
}

#[test]
fn a_dry_run_gives_columns_and_writes_nothing() {
    let (client, dataset) = (client(), dataset());
    let dry_run = |text: String| block_on(client.dry_run(&Query::new(text)));
    let estimate = dry_run(format!("CREATE TABLE {dataset}.t AS SELECT 'a' AS s")).unwrap();
    assert_eq!(estimate.columns, [Column::new("s", ScalarType::String)]);
    assert_eq!(dry_run(format!("SELECT * FROM {dataset}.t")).unwrap_err().cause, Cause::NotFound);
}
