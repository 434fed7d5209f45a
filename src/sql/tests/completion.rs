use itertools::Itertools;

use super::{Shop, check_all, cursor};
use crate::sql::{VisibleColumn, call_at, completion};

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    check_all(cases, |fixture| {
        let (sql, offset) = cursor(fixture);
        let found = completion(&sql, &Shop, offset);
        let columns =
            found.columns.iter().map(|VisibleColumn { column, qualifier }| match qualifier {
                Some(qualifier) => format!("{qualifier}.{}", column.name),
                None => column.name.to_string(),
            });
        let ranges = found.range_variables.iter().map(|it| format!("[{}]", it.name));
        let ctes = found.ctes.iter().map(|it| format!("<{}>", it.name));
        [format!("{:?}", found.expected)]
            .into_iter()
            .chain(columns)
            .chain(ranges)
            .chain(ctes)
            .join(" ")
    });
}

#[test]
fn members_after_a_dot_in_half_typed_text() {
    const CUSTOMER: &str = "Column customer_id name address extra";
    check(&[
        ("select c.$0 from customers c", CUSTOMER),
        ("select c.$0from customers c", CUSTOMER),
        ("select c.na$0, from customers c", CUSTOMER),
        ("select c.in$0 from customers c", CUSTOMER),
        ("select max(c.$0 from customers c", CUSTOMER),
        ("select f(1)), c.$0 from customers c", CUSTOMER),
        ("select 1 as a c.$0 from customers c", CUSTOMER),
        ("select 1,, case when c.$0 from customers c", CUSTOMER),
        ("select 1 from orders o join customers c on o.id = c.$0", CUSTOMER),
        ("select 1 from customers c where true c.$0", CUSTOMER),
        ("select (select 1 from nowhere where c.$0) from customers c", CUSTOMER),
        ("select * except ($0) from customers", CUSTOMER),
        ("update customers c set name = c.$0", CUSTOMER),
        (
            "with a as (select f(1 as x, 2 as y from t), b as (select 3 z) select b.$0 from b",
            "Column z",
        ),
        ("select c.address.$0 from customers c", "Column city zip"),
        ("select items[0].$0 from orders", "Column sku qty"),
        ("select i.$0 from orders o, o.items i", "Column sku qty"),
        ("select n.$0 from nowhere n", "Column"),
        ("select 1 from orders join customers using ($0)", "Column customer_id"),
        ("select 1 from customers join nowhere using ($0)", CUSTOMER),
        ("select 1 from nowhere join customers using ($0)", CUSTOMER),
    ]);
}

#[test]
fn scopes_of_expressions_and_tables() {
    check(&[
        (
            "select $0 from (select 1 a) s, unnest([1]) n with offset",
            "Expression s.a n offset [s] [n]",
        ),
        ("select a, 2 b from (select 1 a) s where $0", "Expression s.a [s]"),
        ("select a, 2 b from (select 1 a) s order by $0", "Expression b s.a [s]"),
        ("select a from (select 1 a) group by a, $0", "Expression a"),
        (
            "select (select $0 from (select 2 b) i) from (select 1 a) o",
            "Expression i.b o.a [i] [o]",
        ),
        ("declare v int64; select sum(v) over (partition by $0)", "Expression v"),
        ("with a as (select 1), b as (select * from $0), c as (select 1) select 1", "Table <a>"),
        ("with a as (select 1), b as (select 1) select 1 from a join b$0", "Table [a] <b> <a>"),
        ("select 1 from sales.$0", "Table"),
    ]);
}

#[test]
fn other_places() {
    check(&[
        ("$0", "Statement"),
        ("select 1; sel$0", "Statement"),
        ("select 1 from orders o $0", "Keyword"),
        ("select 1 from orders where id = 1 gr$0", "Keyword"),
        ("select 1 as $0", "NewName"),
        ("select cast(1 as $0)", "Type"),
        ("select cast(1 as array<st$0", "Type"),
        ("select date_trunc(@day, $0)", "DatePart"),
        ("select extract($0 from @day)", "DatePart"),
        ("select interval 1 d$0", "DatePart"),
        ("select @$0", "Parameter"),
        ("select @d$0ay", "Parameter"),
        ("select 'a$0b'", "Nothing"),
        ("select 1 -- a$0", "Nothing"),
    ]);
}

#[test]
fn the_range_is_the_word_being_typed() {
    check_all(
        &[("select 'é', o.to$0tal from orders o", "total"), ("select o.$0 from o", "")],
        |fixture| {
            let (sql, offset) = cursor(fixture);
            sql.as_str()[completion(&sql, &Shop, offset).range].to_owned()
        },
    );
}

#[test]
fn the_call_around_the_cursor() {
    let cases = [
        ("select round($0", "ROUND x"),
        ("select round(abs(a), $0) from t", "ROUND [digits]"),
        ("select safe.substr('a,b', (1 + [2, $0", "SUBSTR position"),
        ("select coalesce(a, b, my_udf(c, $0", "COALESCE value…"),
        ("select if(struct<a int64, b int64>(1, 2).a > 0, $0", "IF if_true"),
        ("select string_agg(a order by b, $0", "STRING_AGG text"),
        ("select make_interval(hour => $0", "MAKE_INTERVAL [hour]"),
        ("select abs(1, $0", "ABS none"),
        ("select abs((select a, $0", "none"),
        ("select abs(1)$0", "none"),
    ];
    check_all(&cases, |fixture| {
        let (sql, offset) = cursor(fixture);
        call_at(&sql, offset).map_or("none".into(), |call| {
            let parameter = call.parameter.map_or("none", |it| call.function.parameters[it]);
            format!("{} {parameter}", call.function.name)
        })
    });
}
