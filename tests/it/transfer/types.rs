//! Every type at its extremes: alone, repeated, nested, and nested in a repeated record.

use itertools::Itertools;
use prost::Message;
use serde_json::{Map, Value as Json, json};

use super::{json_lines, load, run, shop};
use crate::fixture::Shop;
use crate::support::storage::{Config, Storage};

/// With `for_emulator`, BIGNUMERIC and INTERVAL stop at what DuckDB holds.
fn extremes(for_emulator: bool) -> Vec<(&'static str, Json)> {
    let most = "578960446186580977117854925043439539266.3499233282028201972879200395656481996";
    let duckdb = "99999999999999999999.999999999999999999";
    let (big, intervals) = match for_emulator {
        true => (
            json!([duckdb, format!("-{duckdb}"), "0.000000000000000001"]),
            json!(["10000-0 3660000 1000:59:59", "0-0 0 0:0:0"]),
        ),
        false => (
            json!([format!("{most}7"), format!("-{most}8"), format!("0.{:0>38}", 1)]),
            json!([
                "10000-0 3660000 87840000:0:0",
                "-10000-0 -3660000 -87840000:0:0",
                "0-0 0 0:0:0.000001"
            ]),
        ),
    };
    let range = |first: &str, last: &str| json!([{"start": first, "end": last}, {"start": null, "end": last}, {"start": null, "end": null}]);
    let numeric = "99999999999999999999999999999.999999999";
    vec![
        ("INT64", json!([i64::MIN, i64::MAX, 0, (1_i64 << 53) + 1])),
        ("FLOAT64", json!([f64::MAX, f64::MIN, 5e-324, -0.0, 0.1, "NaN", "Infinity", "-Infinity"])),
        ("NUMERIC", json!([numeric, format!("-{numeric}"), "0.000000001", "0", "100"])),
        ("BIGNUMERIC", big),
        ("BOOL", json!([true, false])),
        ("STRING", json!(["", "\0\t\r\n\"\\", "\u{10ffff}é\u{2028}", "null", "x".repeat(300)])),
        ("BYTES", json!(["", "AP8=", "+/+/"])),
        ("DATE", json!(["0001-01-01", "9999-12-31", "1970-01-01"])),
        ("TIME", json!(["00:00:00", "23:59:59.999999"])),
        ("DATETIME", json!(["0001-01-01T00:00:00", "9999-12-31T23:59:59.999999"])),
        (
            "TIMESTAMP",
            json!([
                "0001-01-01T00:00:00Z",
                "9999-12-31T23:59:59.999999Z",
                "1969-12-31T23:59:59.999999Z"
            ]),
        ),
        ("GEOGRAPHY", json!(["POINT(-180 -90)", "LINESTRING(0 0, 180 90)"])),
        ("JSON", json!(["null", "\"text\"", r#"{"a":[18446744073709551615,{}]}"#])),
        ("INTERVAL", intervals),
        ("RANGE_DATE", range("0001-01-01", "9999-12-31")),
        ("RANGE_DATETIME", range("0001-01-01T00:00:00", "9999-12-31T23:59:59.999999")),
        ("RANGE_TIMESTAMP", range("0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z")),
    ]
}

/// The table's fields, and its rows as `--nested` writes them.
fn table(for_emulator: bool) -> (Json, Vec<Json>) {
    let types = extremes(for_emulator);
    let fields = types.iter().flat_map(|(kind, _)| {
        [("one", "NULLABLE"), ("all", "REPEATED")].map(|(prefix, mode)| {
            let mut field = json!({"name": format!("{prefix}_{kind}"), "type": kind, "mode": mode});
            if let Some(element) = kind.strip_prefix("RANGE_") {
                (field["type"], field["rangeElementType"]) =
                    (json!("RANGE"), json!({"type": element}));
            }
            field
        })
    });
    let fields = fields.collect_vec();
    let record = |index: usize| -> Map<String, Json> {
        let cells = types.iter().flat_map(|(kind, values)| {
            let all = if values[index].is_null() { json!([]) } else { values.clone() };
            [(format!("one_{kind}"), values[index].clone()), (format!("all_{kind}"), all)]
        });
        cells.collect()
    };
    let rows = (0..9).map(|index| {
        let mut row = Map::from_iter([("id".to_owned(), json!(index))]);
        row.extend(record(index));
        row.insert("one".into(), json!((index != 3).then(|| record(index))));
        row.insert("all".into(), (0..index.min(2)).map(|_| record(index)).collect());
        Json::Object(row)
    });
    let nested =
        |name, mode| json!({"name": name, "type": "RECORD", "mode": mode, "fields": fields});
    let key = json!({"name": "id", "type": "INT64"});
    let all =
        [vec![key], fields.clone(), vec![nested("one", "NULLABLE"), nested("all", "REPEATED")]];
    (json!(all.concat()), rows.collect())
}

fn create(shop: &Shop, name: &str, fields: &Json, input: &str) {
    shop.write("schema.json", &fields.to_string());
    load(shop, &format!("$ds.{name} --auto-create-table --schema schema.json"), input).succeeds();
}

/// Compares text, in which `-0.0` is not `0.0`.
#[track_caller]
fn assert_reads(shop: &Shop, arguments: &str, rows: &[Json]) {
    let read =
        json_lines(&run(shop, &format!("changes read $ds.{arguments} --nested")).succeeds().stdout);
    assert_eq!(read.len(), rows.len());
    for (read, row) in read.iter().sorted_by_key(|row| row["id"].as_i64()).zip(rows) {
        for (name, value) in row.as_object().unwrap() {
            assert_eq!(read[name].to_string(), value.to_string(), "{name} of {arguments}");
        }
    }
}

#[test]
fn every_type_survives_a_load_a_snapshot_and_the_history_on_the_emulator() {
    let (shop, (fields, rows)) = (shop(), table(true));
    create(&shop, "a", &fields, "");
    assert_reads(&shop, "a --position a.json", &[]);
    create(&shop, "a", &fields, &rows.iter().join("\n"));
    assert_reads(&shop, "a --position a.json", &rows);
    create(&shop, "b", &fields, &run(&shop, "changes read $ds.a").succeeds().stdout);
    assert_reads(&shop, "b", &rows);
}

#[test]
fn every_type_survives_at_bigquerys_own_extremes_in_each_format() {
    let (fields, rows) = table(false);
    let storage = Storage::start(Config { schema: fields.clone(), ..Config::default() });
    let shop = Shop::new().setting("storage_endpoint", storage.endpoint());
    create(&shop, "json", &fields, &rows.iter().join("\n"));
    let flat = run(&shop, "changes read $ds.json").succeeds().stdout;

    let flat =
        json_lines(&flat).into_iter().map(|row| row.as_object().unwrap().clone()).collect_vec();
    let cell = |value: &Json| match value {
        Json::Null => String::new(),
        Json::String(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        other => other.to_string(),
    };
    let csv = flat.iter().map(|row| row.values().map(cell).join(",")).join("\n");
    load(
        &shop,
        "$ds.csv --like $ds.json --format csv",
        format!("{}\n{csv}", flat[0].keys().join(",")),
    )
    .succeeds();

    let messages = storage.seen().tables["json"]
        .iter()
        .flat_map(Message::encode_length_delimited_to_vec)
        .collect_vec();
    load(&shop, "$ds.protobuf --like $ds.json --format protobuf", messages).succeeds();
    for table in ["json", "csv", "protobuf"] {
        assert_reads(&shop, table, &rows);
    }
}

#[test]
fn a_snapshot_gives_each_row_once_though_its_stream_breaks() {
    let schema = json!([{"name": "n", "type": "INT64"}]);
    let (shop, storage) =
        super::behind(Config { seed: 1, breaks: 0.1, schema, ..Config::default() }, "n int64");
    load(&shop, "$ds.t --write-mode pending_stream", super::numbered(0..40)).succeeds();
    storage.seen().breaks = 0;
    let read = json_lines(&run(&shop, "changes read $ds.t").succeeds().stdout);
    assert_eq!(
        read.iter().map(|row| row["n"].as_i64().unwrap()).collect_vec(),
        (0..40).collect_vec()
    );
    assert!(storage.seen().breaks > 0);
}

#[test]
fn a_column_may_have_a_name_that_protobuf_forbids() {
    let shop = shop();
    shop.query("create table $ds.t (`Größe cm` int64, `1st` struct<`a-b` string>)");
    load(&shop, "$ds.t", r#"{"größe CM": 5, "1st": {"a-b": "x"}}"#).succeeds();
    assert_reads(&shop, "t", &[json!({"Größe cm": 5, "1st": {"a-b": "x"}})]);
}
