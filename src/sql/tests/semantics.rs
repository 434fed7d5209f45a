use itertools::Itertools;

use super::{Shop, check_all, cursor, marked, show_column, show_columns, unmarked};
use crate::sql::{Meaning, Origin, Semantics};

#[track_caller]
fn check_unknown(fixtures: &[&str]) {
    let cases: Vec<_> = fixtures.iter().map(|&fixture| (fixture, fixture)).collect();
    check_all(&cases, |fixture| {
        let sql = unmarked(fixture);
        marked(&sql, Semantics::new(&sql, &Shop).unknown_columns.iter().map(|it| it.range))
    });
}

#[test]
fn unknown_columns_are_reported_where_all_are_known() {
    check_unknown(&[
        "select «totl», o.«nope», «x».id from orders o",
        "select address.«town» from customers",
        "select id as k, «l» as l from orders where k > 1",
        "select * except («nope») from orders",
        "select 1 from orders join customers using («name»)",
        "select 1 from orders join customers using («nope»)",
        "with a as (select id from orders) select «total» from a",
        "select 1 from orders o, (select «id») s",
        "select (select «nope» from unnest(items)) from orders",
        "select id from orders union all select 1 order by «total»",
        "select sum(id) over (partition by «a» order by «b») from orders",
        "select date_trunc(«day», day), my.udf(«a») from orders",
        "merge orders t using customers s on t.id = s.«id» when matched then update set «nope» = 1",
        "create temp function f(a int64) as (a + «b»); select «a»",
        "from orders |> select id |> where «total» > 1",
    ]);
}

#[test]
fn names_that_may_exist_are_not_reported() {
    check_unknown(&[
        "select a, d.b from documented d",
        "select a from orders, nowhere",
        "select (select a from orders) from nowhere",
        "select (select o.a from nowhere) from orders o",
        "select id + 1 as k, count(*) n from orders group by k having n > 1 qualify k > 0 order by n",
        "select address.city as address from customers group by address.city",
        "select o.id as o from orders o order by o.total",
        "select date_diff(placed, placed, isoweek), last_day(@day, week(sunday)), normalize('', nfkc) from orders",
        "select extract(dayofweek from placed), placed + interval '1:2' hour to minute from orders",
        "select _PARTITIONTIME, o._table_suffix, current_date, _dbt_max_partition from orders o",
        "select sum(id) over w, sum(id) over (w rows between 1 preceding and current row) from orders window w as (order by id)",
        "select to_json(o, stringify_wide_numbers => true), newer_function(id, fortnight) from orders o",
        "select array_filter(tags, (tag, i) -> tag > '' and i > id), with(a as 1, a) from orders",
        "select 1 from orders o where exists (select 1 from customers where customer_id = o.id and total > 0)",
        "select extra.anything.at.depth from customers",
        "select sku, n from orders left join unnest(items) with offset n",
        "select a from orders pivot (sum(total) for id in (1 as a))",
        "select * from ml.predict(model m, table orders, struct(1 as k))",
        "declare a, b int64 default 1; set (a, b) = (b, from_header); select a",
        "for r in (select id from orders) do select r.id; end for",
        "create procedure p(in a int64, out b string) begin set b = cast(a as string); end",
        "alter table `my-shop-1`.sales.orders add column a int64; select a from `my-shop-1`.sales.orders",
        "if true then create temp table t as select 1 a; else create temp table t as select 1 b; end if; select a from t",
        "create view v (a) as select 1 b; select a from v",
        "select nope from orders newer_clause (1)",
        "select nope, f( from orders",
    ]);
}

#[test]
fn an_unknown_column_names_its_likely_spelling() {
    let found = Semantics::new("select o.totl from orders o", &Shop).unknown_columns;
    let [unknown] = &found[..] else { panic!("{found:?}") };
    assert_eq!(unknown.qualifier.as_deref(), Some("o"));
    assert_eq!(unknown.suggestion.as_deref(), Some("total"));
}

#[test]
fn a_name_resolves_to_its_definition() {
    let cases = [
        ("select o.to$0tal from orders o", "total NUMERIC of orders"),
        ("with a as (select * from orders) select id$0 from a", "id INT64 of orders"),
        (
            "with a as (select id + 1 as k from orders), b as (select k from a) select $0k from b",
            "k INT64 from `id + 1 as k`",
        ),
        ("select address.ci$0ty from customers", "field city STRING"),
        ("select n$0 from unnest([1]) n", "n INT64 from `n`"),
        ("select s$0.a from (select 1 a) s", "rows of a INT64"),
        ("with a as (select 1 x) select * from a$0", "CTE a"),
        ("select 1 from my-shop-1.sa$0les.orders", "table my-shop-1/sales/orders"),
        ("select net.ho$0st('')", "NET.HOST(url)"),
        ("select $01", "nothing"),
    ];
    check_all(&cases, |fixture| {
        let (sql, offset) = cursor(fixture);
        let semantics = Semantics::new(&sql, &Shop);
        let table = |index: &usize| semantics.tables[*index].path.parts.join("/");
        match semantics.resolve(offset).map(|occurrence| &occurrence.meaning) {
            None => "nothing".into(),
            Some(Meaning::Cte(name)) => format!("CTE {}", &sql.as_str()[*name]),
            Some(Meaning::Table(index)) => format!("table {}", table(index)),
            Some(Meaning::Function(function)) => function.signature.into(),
            Some(Meaning::RangeVariable { columns, .. }) => {
                format!("rows of {}", show_columns(columns))
            }
            Some(Meaning::Column { column, origin }) => match origin {
                Origin::Table(index) => format!("{} of {}", show_column(column), table(index)),
                Origin::Item { item, .. } => {
                    format!("{} from `{}`", show_column(column), &sql.as_str()[*item])
                }
                Origin::Field => format!("field {}", show_column(column)),
            },
        }
    });
}

#[test]
fn references_follow_scopes() {
    let fixtures = [
        "with «a$0» as (select 1 a) select «a».a from «A» join «`a`» b on true",
        "with a as (select 1) select * from (with «a» as (select * from a) select * from «$0a»), a",
        "with recursive «r$0» as (select 1 union all select * from «r») select * from «r»",
        "select «o».id, (select o.name from customers o), «o$0».* from orders «o»",
        "with a as (select 1 as «k$0») select «k» from a order by «k»",
        "select «n» from (select «n» from unnest([1]) «n$0»)",
        "select «id$0» from orders where «id» > customer_id",
    ];
    let expected = fixtures.map(|fixture| fixture.replace("$0", ""));
    let cases: Vec<_> = fixtures.into_iter().zip(expected.iter().map(String::as_str)).collect();
    check_all(&cases, |fixture| {
        let (sql, offset) = cursor(&unmarked(fixture));
        marked(&sql, Semantics::new(&sql, &Shop).references(offset))
    });
}

#[test]
fn a_cte_runs_alone_with_those_that_it_can_read() {
    let sql =
        "with a as ( select 1 x ), b as (with c as (select * from a) select * from c) select 2";
    let semantics = Semantics::new(sql, &Shop);
    let bodies = semantics.ctes.iter().map(|cte| (cte.name.as_str(), &sql[cte.body])).collect_vec();
    let b = "with c as (select * from a) select * from c";
    assert_eq!(bodies, [("a", " select 1 x "), ("b", b), ("c", "select * from a")]);
    assert_eq!(semantics.ctes[0].query(sql), "with a as ( select 1 x )\nselect * from a");
    let inner = semantics.cte_at(sql.find("from a").unwrap()).unwrap();
    assert_eq!(show_columns(&inner.columns), "x INT64");
    assert_eq!(
        inner.query(sql),
        "with a as ( select 1 x )\nselect * from (\nwith c as (select * from a)\nselect * from c\n)"
    );
}

#[test]
fn tables_that_no_parameter_filters_are_told_apart() {
    let fixtures = [
        "select @day from «a»",
        "select @day from «a» where x = 1",
        "select 1 from a join b using (k) where d = @day",
        "select 1 from a where d = @day union all select 1 from «b» where x",
        "with c as (select * from a) select 1 from c where d = @day",
        "with p as (select @day d) select 1 from a, p where a.d = p.d",
        "with c as (select * from a where d = @day) select 1 from c join b on c.k = b.k",
        "with c as (select * from a where d = @day) select (select 1 from b where b.k = c.k) from c",
        "with c as (select * from «a»), p as (select @day) select 1 from c where x",
        "with unread as (select * from a) select @day",
        "select 1 from «a» where exists (select 1 from «b» where a.k = b.k)",
        "select 1 from a qualify d = @day",
        "select 1 from appends(table a, @day)",
        "from a |> where d = @day",
        "declare v date default @day; select 1 from a where d = v",
        "create temp table t as select * from «a»; select 1 from t where d = @day",
        "select 1 from a newer_clause (@day)",
    ];
    check_all(&fixtures.map(|fixture| (fixture, fixture)), |fixture| {
        let sql = unmarked(fixture);
        let tables = Semantics::new(&sql, &Shop).tables;
        assert!(!tables.is_empty(), "{sql}");
        marked(&sql, tables.iter().filter(|it| !it.filtered_by_parameter).map(|it| it.path.range))
    });
}
