use itertools::Itertools;

use super::{check_all, marked, unmarked};
use crate::sql::syntax_errors;

pub(super) const VALID: &[&str] = &[
    "",
    "select a, b, from t",
    "select * from (select 1 as a,) union all select 2, order by 1",
    "select t.order, t.select, t. from, f(end => 1) from data-in-motion.sales.t",
    "select a is distinct from b, extract(day from d) from t where a is not distinct from b",
    "select as value a b from t as qualify where true",
    "select distinct as struct a, b from t",
    "select * except (a) replace (1 as b) from t except distinct select * from u",
    "select cast(x as array<struct<a int64>>), struct<>(), array<int64>[], x >> 1 from t",
    "select any_value(a having max b), array_agg(a order by b limit 1) from t group by all",
    "select case a when 1 then case when b then 2 end else 3 end as c from t",
    "select 1 from t for system_time as of @day, unnest(a) with offset as o window w as () qualify true",
    "with recursive a as (select 1), b as (select 2) (select * from a) order by 1",
    "select with(a as 1, a + 1), (with b as (select 1) select * from b)",
    "select 1 from a left outer union all by name select 2 from b where true",
    "from t |> where a |> where b |> extend 1 as c, |> aggregate count(*) group and order by c, |> limit 1",
    "select * from graph_table(g match (a)-[e]->{1,}(b where b.x > 1) columns (a.id))",
    "graph g match (a)-[e]-(b) return a.id next return 1",
    "select * from t match_recognize(order by a measures 1 as m pattern (x+ | y{,2}) define x as true)",
    "select @{hint=1} a from t group @{hint=2} by a",
    "create table t (a int64 options(description='x'), b struct<c date>,) partition by d as from u",
    "create temp function f(x any type) returns array<int64> language js as r'''return [(]''';",
    "if a then else end if; case when a then when b then select 1; else end case;",
    "begin select 1; exception when error then end; loop case a when 1 then break; end case; end loop",
    "merge t using (select 1 as a) s on false when not matched by source and a then delete",
    "insert into t (a) select 1 as a from u where true; update t set a = 1, b = 2 from u where true",
    "grant select, insert on table t to 'someone'",
];

#[test]
fn valid_sql_has_no_errors() {
    let cases: Vec<_> = VALID.iter().map(|&sql| (sql, "")).collect();
    check_all(&cases, |sql| syntax_errors(sql).iter().map(|error| &error.message).join("; "));
}

#[test]
fn each_slip_has_one_finding_at_its_culprit() {
    let cases = [
        ("select * from (select 1 as n «where» ) as t", "`where` must be followed by a condition"),
        ("«select» from t", "`select` must be followed by a column"),
        ("«select distinct» from t", "`select distinct` must be followed by a column"),
        ("select a «from» where b", "`from` must be followed by a table"),
        ("select a from t «GROUP BY»", "`GROUP BY` must be followed by an expression"),
        ("select a from t where b «and» order by a", "`and` must be followed by a condition"),
        ("select a from t «where» and b", "`where` must be followed by a condition"),
        ("select a from t where b «>» ;", "`>` must be followed by a value"),
        ("select a from t where b «in» select 1", "`in` must be followed by a value"),
        ("select a «as» from t", "`as` must be followed by a name"),
        ("select case when a «then» end", "`then` must be followed by a value"),
        ("select 1 «union all»", "`union all` must be followed by a query"),
        ("select 1 «union» select 2", "`union` must be followed by `all` or `distinct`"),
        ("select a from t «order» a", "`order` must be followed by `by`"),
        ("update t «set» where a", "`set` must be followed by a value"),
        ("select a,«,» b", "there are two commas in a row"),
        ("select f(«,» a)", "nothing comes before this comma"),
        ("select f(a«,») from t", "a comma cannot come before `)`"),
        ("select [1«,»]", "a comma cannot come before `]`"),
        ("select a from t group by a«,» order by a", "a comma cannot come before `order`"),
        ("select a from t order by a«,»", "nothing comes after this comma"),
        ("with a as (select 1)«,» select 2", "a comma cannot come before `select`"),
        ("insert into t values (1«,»)", "a comma cannot come before `)`"),
        ("with a as (select 1) «b» as (select 2) select 3", "a comma is missing before this"),
        ("select 1 as a «b» as c from t", "a comma or `from` is missing before this"),
        ("with a as (select 1«)»", "no query follows the `with` clause"),
        ("select 1 as «order» from t", "`order` is a reserved word"),
        ("select 1 as «end», 2", "`end` is a reserved word"),
        ("select a «==» 1", "BigQuery has no `==`"),
        ("select a from t where b «where» c", "this query already has a `where` clause"),
        ("select a from t group by a «where» b", "`where` comes too late in this query"),
        ("select «(»1 + 2", "this `(` is never closed"),
        ("with a as (select f«(»x from t) select 1", "this `(` is never closed"),
        ("select 1«)» from t", "this `)` closes nothing"),
        ("select f(a«]») from t", "`]` does not match the open `(`"),
        ("select «case» when a then 1, b from t", "this `case` is never closed"),
        ("select f(«case» when a then 1) from t", "this `case` is never closed"),
        ("select f(«'é)»\n, 'b') from t", "this string is never closed"),
        ("select «r'''a»\nb", "this string is never closed"),
        ("select «'a\\'»", "this string is never closed"),
        ("select * from «`t»", "this quoted name is never closed"),
        ("select (1 «/* a»\n)", "this comment is never closed"),
        (
            "select «(»1; select a from t «where»;",
            "this `(` is never closed; `where` must be followed by a condition",
        ),
    ];
    check_all(&cases, |fixture| {
        let sql = unmarked(fixture);
        let errors = syntax_errors(&sql);
        let shown = marked(&sql, errors.iter().map(|error| error.range));
        let messages = errors.iter().map(|error| &error.message).join("; ");
        if shown == fixture { messages } else { format!("{shown}: {messages}") }
    });
}
