//! Files as people save them, and bad rows.

use serde_json::json;

use super::{behind, json_lines, load, run, shop};
use crate::support::storage::Config;

const COLUMNS: &str = "id int64, name string, price numeric, day date";

#[test]
fn a_file_gives_the_same_rows_however_it_was_saved() {
    let (shop, storage) = behind(Config::default(), COLUMNS);
    let rows = |arguments: &str, input: &[u8]| {
        load(&shop, &format!("$ds.t --format {arguments}"), input).succeeds();
        let rows = storage.seen().tables.remove("t").unwrap();
        rows.iter().map(prost::Message::encode_to_vec).collect::<Vec<_>>()
    };
    let json = "{\"id\":1,\"name\":\"Zoë, \\\"Z\\\"\",\"price\":1.5,\"day\":\"2026-09-01\"}\n{\"id\":\"2\",\"name\":\"\"}\n";
    let csv = "id,name,price,day\n1,\"Zoë, \"\"Z\"\"\",1.5,2026-09-01\n2,\"\",,\n";
    let utf16 = |text: &str| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    let expected = rows("json", json.as_bytes());
    for (format, text) in [("json", json), ("csv", csv)] {
        let marked = format!("\u{feff}\n{}\r\n  \r\n", text.replace('\n', "\r\n"));
        for saved in [marked, text.replace('\n', "\r"), text.trim().replace("name", "NAME")] {
            assert_eq!(rows(format, saved.as_bytes()), expected, "{saved:?}");
        }
        assert_eq!(rows(format, &utf16(text)), expected);
    }
    for (flags, saved) in [
        ("", "name, id, price, day\n\"Zoë, \"\"Z\"\"\", 1, 1.5, 2026-09-01\n\"\", 2, , "),
        ("", "id; name; price; day\n1; Zoë, \"Z\"; 1.5; 2026-09-01\n2; \"\"; ;"),
        (
            "",
            "day\t Id \tname\tprice\t\n2026/9/1\t 1\tZoë, \"Z\"\t1.5\t\n\"\"\t2.0\t\"\"\t\"\"\t\n\t\t\t\t\n",
        ),
        (
            " --decimal-comma --date-format %d.%m.%Y",
            "sep=;\nid;name;price;day\n1;Zoë, \"Z\";1,5;01.09.2026\n2;\"\";;",
        ),
        (
            " --skip-leading-rows 1 --null-marker NA",
            &format!("Sales\n{}", csv.replace(",,", ",NA,NA")),
        ),
    ] {
        assert_eq!(rows(&format!("csv{flags}"), saved.as_bytes()), expected, "{saved:?}");
    }
    let latin = Vec::from_iter(csv.chars().map(|c| c as u8));
    load(&shop, "$ds.t --format csv", &latin).fails().says("<stdin>:2:6: the text is not UTF-8");
    assert_eq!(rows("csv --encoding latin1", &latin), expected);
}

#[test]
fn a_bad_row_is_named_by_file_line_column_and_cause() {
    let (shop, storage) =
        behind(Config::default(), &format!("{COLUMNS}, r struct<a array<int64>>"));
    for (name, text, error) in [
        (
            "a.json",
            "{}\n\n{\"name\":\"é\",\"id\":\"x\"}",
            "a.json:3:18: column `id`: \"x\" is not a valid INT64",
        ),
        (
            "a.json",
            r#"{"r":{"a":[1,null]}}"#,
            "a.json:1:14: column `r.a`: an array cannot hold null",
        ),
        ("a.json", r#"{"id":1,"ID":2}"#, "a.json:1:14: column `id`: it is given twice"),
        ("a.json", r#"{"nmae":1}"#, "did you mean `name`?"),
        ("a.json", r#"{"id":1"#, "invalid JSON"),
        ("a.json", r#"[{"id":1}]"#, "each line must be one JSON object"),
        (
            "a.csv",
            "name,day\n\"a\nb\",2026-01-01\nc,01/02/2026",
            "a.csv:4:3: column `day`: \"01/02/2026\" is not a valid DATE",
        ),
        ("a.csv", "id,name\n1,\"open\n2,b\n", "a.csv:2:3: the quote is never closed"),
        ("a.csv", "id,name\n1,a,b", "a.csv:2:5: the row has 3 cells, and the header 2"),
        ("a.csv", "id,name\n1", "the row has 1 cell, and the header 2"),
        ("a.pb", "\x02\x48\x01", "a.pb:1: there is no column for the field number 9"),
        ("a.pb", "\x02\x10\x01", "column `name`: its wire type is Varint"),
        ("a.pb", "\x02\x08\x01\x05\x08", "message 2 is cut short"),
        ("a.pb", "\x7f\u{10ffff}", "message 1 is cut short"),
    ] {
        shop.write(name, text);
        run(&shop, &format!("load $ds.t {name}")).fails().says(error).says("0 rows committed");
    }
    assert!(storage.seen().requests.is_empty());
    run(&shop, "load $ds.t a.json nope.json").exits(2).says("nope.json");
    run(&shop, "load $ds.t a.json --rejects a.json").exits(2);
    load(&shop, "$ds.t", vec![b' '; 65 << 20]).fails().says("longer than 64 MiB");
}

#[test]
fn good_rows_go_on_past_rejects_and_a_failure_says_how_far_it_came() {
    let shop = shop();
    shop.query(&format!("create table $ds.t ({COLUMNS})"));
    shop.write("a.csv", "id\n1\nx\n2\n");
    shop.write("b.pb", "\x05\x08\x03\x12\x01c");
    run(&shop, "load $ds.t b.pb a.csv --batch-count 2")
        .fails()
        .says("2 rows committed")
        .says("line 1 of b.pb to line 2 of a.csv");
    run(&shop, "load $ds.t a.csv --rejects bad").succeeds().says("1 row rejected");
    assert_eq!(shop.rows("select id, name from $ds.t order by id"), "1 NULL, 1 NULL, 2 NULL, 3 c");
    let mut reject = json_lines(&shop.read("bad")).remove(0);
    assert!(reject["cause"].take().as_str().unwrap().contains("INT64"));
    let expected = json!({"version": 1, "file": "a.csv", "line": 3, "column": 1, "field": "id", "cause": null, "row": "x"});
    assert_eq!(reject, expected);
}
