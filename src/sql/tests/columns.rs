use super::{Shop, check_all, show_columns};
use crate::sql::{Function, columns};

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    check_all(cases, |sql| show_columns(&columns(sql, &Shop)));
}

#[test]
fn names_come_through_stars_and_joins() {
    check(&[
        ("select ID, o.total t from my-shop-1.sales.orders o", "ID INT64, t NUMERIC"),
        ("select orders.id from `my-shop-1.sales.orders`", "id INT64"),
        ("select id from /* ref */ `my-shop-1`.`sales`.`orders` /* ref */", "id INT64"),
        (
            "select * except (address, extra) replace (1.5 as name) from customers",
            "customer_id INT64, name FLOAT64",
        ),
        (
            "select c.address.*, address.city as town from customers c",
            "city STRING, zip STRING, town STRING",
        ),
        (
            "select * from (select 1 a, 2 k) join (select 'x' b, 3 k) using (k) cross join (select true c)",
            "k INT64, a INT64, b STRING, c BOOL",
        ),
        ("select * from ((select 1 a) x join (select 2 b) y on x.a = y.b)", "a INT64, b INT64"),
        (
            "with a as (select 1 x), b as (select x, x + 0.5 y from A) select * from b",
            "x INT64, y FLOAT64",
        ),
        ("with orders as (select id from orders) select * from orders", "id INT64"),
        (
            "with recursive r as (select 1 n union all select n + 1 from r) select * from r",
            "n INT64",
        ),
        ("select 1 as `prénom`, 2 as b,", "prénom INT64, b INT64"),
        ("create temp table t as select 1 a; select * from t;", "a INT64"),
    ]);
}

#[test]
fn arrays_and_value_tables() {
    check(&[
        ("select * from unnest([1, 2]) n with offset", "n INT64, offset INT64"),
        ("select * from unnest([struct(1 as a, 'x' as b), (2, null)]) s", "a INT64, b ?"),
        (
            "select * from unnest([struct(1 as a, 'x' as b)]) with offset as at_",
            "a INT64, b STRING, at_ INT64",
        ),
        (
            "select i.*, tag from orders o, o.items i, unnest(tags) tag",
            "sku STRING, qty INT64, tag STRING",
        ),
        ("select items[safe_offset(0)].sku from orders", "sku STRING"),
        ("select as struct 1 a, 'x' b", "a INT64, b STRING"),
        ("select as value address from customers", "city STRING, zip STRING"),
        (
            "select array(select as struct qty from o.items) a from orders o",
            "a ARRAY<STRUCT<qty INT64>>",
        ),
        ("select last.* from (select array_agg(t limit 1)[0] last from (select 1 a) t)", "a INT64"),
    ]);
}

#[test]
fn set_operations() {
    check(&[
        (
            "select null a, 1 b, '2020-01-01' c union all select 'x', 1.5, @day",
            "a STRING, b FLOAT64, c DATE",
        ),
        ("(select 1 a) except distinct (select 2 b) order by a limit 1", "a INT64"),
        ("select 1 a, true b union all select * from nowhere", "a ?, b BOOL"),
        ("select 1 a, 'x' b union all by name select 'y' b, 1.5 a", "a FLOAT64, b STRING"),
        (
            "select 1 a, 2 b full outer union all by name select 3 b, 'x' c",
            "a INT64, b INT64, c STRING",
        ),
        ("select 1 a, 2 b inner union all by name select 3 b, 4 c", "b INT64"),
        ("select 1 a, 2 b union all corresponding select 3 b, 4 c", "b INT64"),
        ("select 1 a, 2 b full union all by name on (c, a) select 3 b, 4 c", "c INT64, a INT64"),
    ]);
}

#[test]
fn pipe_syntax() {
    check(&[
        (
            "from orders |> where id > 1 |> select id, total |> extend 'x' as s",
            "id INT64, total NUMERIC, s STRING",
        ),
        ("from orders |> aggregate sum(total) t group by date(placed) d desc", "d DATE, t NUMERIC"),
        ("select 1 a, 2 b, 3 c |> set a = 'x' |> drop b |> rename c as d", "a STRING, d INT64"),
        ("select 1 k |> as l |> join (select 1 k, 2 v) r on l.k = r.k |> select r.v", "v INT64"),
        ("from orders |> call f()", "…"),
    ]);
}

#[test]
fn what_cannot_be_told_is_not_invented() {
    check(&[
        ("select * from nowhere", "…"),
        ("select a, 1 as b from nowhere", "a ?, b INT64"),
        ("select *, 1 as b from documented", "id INT64, b INT64, …"),
        ("select 1 as a, count(*) from orders", "a INT64, …"),
        ("select current_date", "…"),
        ("select * from orders pivot (sum(total) for id in (1))", "…"),
        ("select * from orders unpivot include nulls (v for k in (id)) u", "…"),
        ("select * from f(table orders)", "…"),
        ("select * from unnest(@anything) x", "…"),
        ("select (select id from nowhere) x from orders", "x ?"),
        ("select 1 as a from orders newer_clause (1)", "a INT64, …"),
        ("select 1 as a, f(b from orders", "a INT64, …"),
        ("select 1 as a; delete from orders where true", "…"),
        ("", "…"),
    ]);
}

#[test]
fn types_of_expressions() {
    let cases = [
        ("null", "INT64"),
        ("-1e3", "FLOAT64"),
        ("0xE", "INT64"),
        ("rb'x'", "BYTES"),
        ("date '2020-01-01'", "DATE"),
        ("range<date> '[2020-01-01, 2021-01-01)'", "RANGE<DATE>"),
        ("@day", "DATE"),
        ("@other", "?"),
        ("safe_cast(u as numeric(10, 2))", "NUMERIC"),
        ("cast(u as newer_type)", "?"),
        ("id / 2", "FLOAT64"),
        ("total * 1.5", "NUMERIC"),
        ("total * rand()", "FLOAT64"),
        ("u + 1", "?"),
        ("id + 1 > 2 and not u", "BOOL"),
        ("id not between 1 and 2", "BOOL"),
        ("id in unnest([1])", "BOOL"),
        ("id >> 1", "INT64"),
        ("u || 'x'", "STRING"),
        ("tags || ['x']", "ARRAY<STRING>"),
        ("@day + 1", "DATE"),
        ("@day + interval 1 day", "DATETIME"),
        ("placed - placed", "INTERVAL"),
        ("case when u then null when u then 1 else total end", "NUMERIC"),
        ("if(u, @text, @day)", "DATE"),
        ("coalesce(u, 0)", "?"),
        ("coalesce(u, 'x')", "?"),
        ("coalesce(u, name)", "STRING"),
        ("lower(u)", "?"),
        ("split(name)", "ARRAY<STRING>"),
        ("avg(id)", "FLOAT64"),
        ("round(sum(total) over (partition by id rows 1 preceding), 2)", "NUMERIC"),
        ("safe.parse_date('%F', u)", "DATE"),
        ("date_trunc(placed, week(monday))", "TIMESTAMP"),
        ("date_add('2020-01-01', interval id day)", "DATE"),
        ("date_add(u, interval 1 day)", "?"),
        ("extract(date from placed at time zone 'UTC')", "DATE"),
        ("current_timestamp", "TIMESTAMP"),
        ("extra.a[0].b", "JSON"),
        ("struct(id, 'x' as s)", "STRUCT<id INT64, s STRING>"),
        ("array_agg(distinct u ignore nulls)", "ARRAY<?>"),
        ("((select max(qty) from unnest(items)) + 1)", "INT64"),
        ("with(a as 1.5, a * 2)", "FLOAT64"),
        ("my_dataset.my_function(id)", "?"),
    ];
    check_all(&cases, |expr| {
        let sql = format!("select {expr} as x from orders, customers, (select u from nowhere)");
        let shown = show_columns(&columns(&sql, &Shop));
        shown.trim_start_matches("x ").trim_end_matches(", …").to_owned()
    });
}

#[test]
fn every_function_is_described_and_found_by_its_name() {
    for function in Function::all() {
        let found = Function::find(&format!("safe.{}", function.name.to_lowercase()));
        assert_eq!(found, Some(function));
        assert!(function.description.ends_with('.'), "{}", function.name);
        assert!(!function.returns().is_empty(), "{}", function.name);
    }
    assert_eq!(Function::find("max").unwrap().returns(), "the type of value");
}
