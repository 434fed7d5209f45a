//! Whatever the text, nothing panics, and every range can slice it.

use itertools::Itertools;

use super::{Shop, script, show_columns, syntax};
use crate::base::TextRange;
use crate::sql::{
    Semantics, call_at, columns, completion, parameters, parse_type, statements, syntax_errors,
    tokenize,
};

const MODEL: &str = "-- généré 🏬
with recent as (
    select o.* except (tags), c.address.city, safe_divide(total, i.qty) as `unit price`,
        case when name like r'%é\\'' then [1, 2.5][offset(0)] else -1 end as score,
        row_number() over (partition by customer_id order by placed desc) as position
    from `my-shop-1.sales.orders` as o
    left join customers c using (customer_id), unnest(o.items) i with offset as n
    where date_trunc(date(placed), month) between @day - 7 and @day /* a week */
)
select city, array(select as struct sku from unnest(items)) as skus from recent
union all by name
select cast(null as string) city, array<struct<sku string>>[] skus order by 1 limit 10";

const FRAGMENTS: &[&str] = &[
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ".",
    ";",
    "'",
    "'''",
    "`",
    "\\",
    "/*",
    "--",
    "\r\n",
    "@",
    "<",
    ">",
    "*",
    "|>",
    "=>",
    "->",
    "é",
    "\u{a0}",
    "1.",
    "0x",
    " as ",
    " select ",
    " from ",
    " with ",
    " case ",
    " end ",
    " union all ",
    " struct<",
    " begin ",
    " pivot ",
    " group by ",
];

fn exercise(sql: &str, offset: usize) {
    let slices = |range: TextRange| {
        assert!(sql.get(range.start()..range.end()).is_some(), "{range:?} in {sql:?}");
    };
    assert_eq!(tokenize(sql).map(|token| token.text).collect::<String>(), sql);
    parameters(sql).for_each(|(_, range)| slices(range));
    syntax_errors(sql).iter().for_each(|error| slices(error.range));
    for statement in statements(sql) {
        let target = statement.target.map(|target| target.range);
        [Some(statement.range), statement.body, target].into_iter().flatten().for_each(slices);
    }
    let semantics = Semantics::new(sql, &Shop);
    assert_eq!(semantics.columns, columns(sql, &Shop), "{sql:?}");
    let lints = Semantics::for_lints(sql, &Shop);
    assert_eq!(
        (&lints.tables, &lints.unknown_columns),
        (&semantics.tables, &semantics.unknown_columns)
    );
    for occurrence in &semantics.occurrences {
        [occurrence.range].into_iter().chain(occurrence.meaning.definition()).for_each(slices);
    }
    for cte in &semantics.ctes {
        [cte.name_range, cte.range, cte.body].into_iter().for_each(slices);
        assert!(cte.range.contains(cte.body) && cte.query(sql).contains(&cte.name), "{sql:?}");
    }
    semantics.tables.iter().for_each(|table| slices(table.path.range));
    semantics.unknown_columns.iter().for_each(|unknown| slices(unknown.range));
    semantics.references(offset).into_iter().for_each(slices);
    slices(completion(sql, &Shop, offset).range);
    call_at(sql, offset).into_iter().for_each(|call| slices(call.name_range));
    parse_type(sql);
}

#[test]
fn typing_a_character_at_a_time() {
    for sql in [MODEL, script::SCRIPT] {
        sql.char_indices().for_each(|(end, _)| exercise(&sql[..end], end));
    }
}

#[test]
fn seeded_mutations() {
    let mut rng = fastrand::Rng::with_seed(5);
    let samples = [MODEL, MODEL, script::SCRIPT].iter().chain(syntax::VALID).collect_vec();
    for _ in 0..3000 {
        let mut sql = samples[rng.usize(..samples.len())].to_string();
        for _ in 0..rng.usize(1..6) {
            let start = sql.floor_char_boundary(rng.usize(..=sql.len()));
            let end = sql.floor_char_boundary(start + rng.usize(..12));
            let fragment = if rng.bool() { FRAGMENTS[rng.usize(..FRAGMENTS.len())] } else { "" };
            sql.replace_range(start..end, fragment);
        }
        exercise(&sql, rng.usize(..=sql.len() + 1));
    }
}

#[test]
fn seeded_token_soup() {
    let mut rng = fastrand::Rng::with_seed(6);
    let words = [crate::sql::RESERVED_WORDS, crate::sql::UNRESERVED_KEYWORDS].concat();
    let tokens = tokenize(MODEL).map(|token| token.text).collect_vec();
    for _ in 0..3000 {
        let piece = |_| match rng.u8(..7) {
            0 => rng.char(..).to_string(),
            1 | 2 => FRAGMENTS[rng.usize(..FRAGMENTS.len())].to_owned(),
            3 | 4 => format!(" {} ", words[rng.usize(..words.len())]),
            _ => tokens[rng.usize(..tokens.len())].to_owned(),
        };
        let sql = format!("select {}", (0..20).map(piece).join(""));
        exercise(&sql, rng.usize(..=sql.len()));
    }
}

#[test]
fn deep_nesting_and_long_chains_fit_the_stack() {
    let pieces = [
        "(",
        "[",
        "f(",
        "(select ",
        "* from (",
        "1 from t, (",
        "(with a as ",
        "not ",
        "- ",
        "case when ",
        "array ",
        "struct<",
        "array<int64>",
        "interval ",
        "a or a and a = a + a * (",
        "a between (",
        "a + ",
        "a.",
        "a[0]",
        "1 union all select ",
        "1 |> select ",
        "x -> f(",
    ];
    for piece in pieces {
        let open = format!("select {}", piece.repeat(2000));
        exercise(&open, open.len());
        exercise(&format!("{open}1{}", ")".repeat(2000)), 0);
    }
}

#[test]
fn a_chain_of_ctes_cannot_grow_without_bound() {
    let chain = |items: &str, count: usize| {
        let ctes =
            (1..=count).map(|n| format!(", c{n} as (select {items} from c{})", n - 1)).join("");
        columns(&format!("with c0 as (select 1 x){ctes} select * from c{count}"), &Shop)
    };
    assert!(!chain("*, *", 40).complete);
    assert_eq!(show_columns(&chain("x", 2000)), "x INT64");
    for items in ["struct(x as a, x as b) x", "[struct(x)] x"] {
        assert!(show_columns(&chain(items, 200)).len() < 1_000_000);
    }
}
