use itertools::Itertools;

use super::check_all;
use crate::sql::{
    RESERVED_WORDS, UNRESERVED_KEYWORDS, is_identifier, is_reserved, parameters, parse_type,
    significant_tokens,
};

#[test]
fn text_splits_where_bigquery_splits_it() {
    let cases = [
        (r#"'a\'b' "c" r'\d' B"x" rb'\'' r"#, r#"'a\'b'¦"c"¦r'\d'¦B"x"¦rb'\''¦r"#),
        ("'''a\n'b'''\"\"\"c\"\"\"''", "'''a\n'b'''¦\"\"\"c\"\"\"¦''"),
        ("a # b\rc -- d\r\ne /* f\n*/ g /*/ h", "a¦c¦e¦g"),
        ("1 1.5 .5 1. 1e-3 1.e3 0xFF 1+2", "1¦1.5¦.5¦1.¦1e-3¦1.e3¦0xFF¦1¦+¦2"),
        ("my-shop-1.sales.2024_orders", "my¦-¦shop¦-¦1¦.¦sales¦.¦2024_orders"),
        (
            "`a b`.c @x @`y z` @@error.message @{k=1}",
            "`a b`¦.¦c¦@x¦@`y z`¦@@error¦.¦message¦@¦{¦k¦=¦1¦}",
        ),
        ("a<=b<>c||d|>e=>f->g<<h>>i", "a¦<=¦b¦<>¦c¦||¦d¦|>¦e¦=>¦f¦->¦g¦<<¦h¦>¦>¦i"),
        ("\u{feff}select\u{a0}prénom", "select¦prénom"),
        ("'open\nnext", "'open¦next"),
    ];
    check_all(&cases, |sql| significant_tokens(sql).map(|token| token.text).join("¦"));
}

#[test]
fn parameters_are_found_only_in_code() {
    let sql = "-- a@b.c\nselect @n, 'é@x', r\"\"\"@c\"\"\", @@time_zone, @`from` /* @d */ @{h=1}";
    let found: Vec<_> = parameters(sql).map(|(name, range)| (name, &sql[range])).collect();
    assert_eq!(found, [("n", "@n"), ("from", "@`from`")]);
}

#[test]
fn names_that_need_backticks_are_told_apart() {
    assert!(
        RESERVED_WORDS.iter().all(|word| is_reserved(word) && is_reserved(&word.to_uppercase()))
    );
    assert!(!UNRESERVED_KEYWORDS.iter().chain(&["", "a", "orders", "é"]).any(|it| is_reserved(it)));
    assert!(is_identifier("_a1") && is_identifier("order"));
    assert!(!["", "1a", "a b", "é"].into_iter().any(is_identifier));
}

#[test]
fn types_parse_whole_or_not_at_all() {
    let cases = [
        ("numeric(10, 2)", "NUMERIC"),
        (" Integer ", "INT64"),
        ("string(10) collate 'und:ci'", "STRING"),
        (
            "ARRAY<STRUCT<a INT64 NOT NULL, `b c` array<date>>>",
            "ARRAY<STRUCT<`a` INT64, `b c` ARRAY<DATE>>>",
        ),
        ("struct<date date, string(3), interval>", "STRUCT<`date` DATE, `` STRING, `` INTERVAL>"),
        ("range<date>", "RANGE<DATE>"),
        ("varchar", "none"),
        ("array<varchar>", "none"),
        ("array<int64", "none"),
        ("array", "none"),
        ("numeric(10", "none"),
        ("int64 x", "none"),
        ("int64)", "none"),
        ("", "none"),
    ];
    check_all(&cases, |text| parse_type(text).map_or("none".into(), |it| it.to_string()));
}
