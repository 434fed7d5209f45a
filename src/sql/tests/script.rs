use expect_test::expect;
use itertools::Itertools;

use crate::sql::{declared_variables, mutated_tables, only_reads, statements};

pub(super) const SCRIPT: &str = "
declare n, m int64 default (select count(*) from orders);
create temp table stage as select * from orders where date(placed) = @day;
create or replace materialized view `p.d.v` options (a = 1) as select @day as d;
create temp function twice(x int64) returns int64 as (x * 2);
create procedure d.p(a int64) begin begin select a; end; if a > 0 then return; end if; end;
begin transaction;
if n > 0 then
  insert stage (id) values (1);
  merge into my-shop-1.sales.orders t using stage s on t.id = s.id
  when not matched then insert (id) values (s.id);
else
  delete `p`.d.t where true;
end if;
update _session.other set a = 1 where true;
truncate table d.t;
drop table if exists stage;
call d.p(1)";

#[test]
fn statements_have_kinds_targets_and_bodies() {
    let lines = statements(SCRIPT).into_iter().map(|statement| {
        let first_words = SCRIPT[statement.range].split_whitespace().take(2).join(" ");
        let target = statement.target.map(|it| it.parts.join("/"));
        let temporary = statement.temporary.then(|| "temporary".to_owned());
        let body = statement.body.map(|body| format!("«{}»", &SCRIPT[body]));
        let details = [Some(format!("{:?}", statement.kind)), target, temporary, body];
        format!("{first_words}: {}\n", details.into_iter().flatten().join(" "))
    });
    expect![[r#"
        declare n,: Declare
        create temp: Create(Table) stage temporary «select * from orders where date(placed) = @day»
        create or: Create(View) p/d/v «select @day as d»
        create temp: Create(Function) twice temporary «(x * 2)»
        create procedure: Create(Procedure) d/p «begin begin select a; end; if a > 0 then return; end if; end»
        begin: Control
        begin: Control
        select a: Query
        end: Control
        if a: Control
        return: Control
        end if: Control
        end: Control
        begin transaction: Control
        if n: Control
        insert stage: Insert stage temporary
        merge into: Merge my-shop-1/sales/orders
        else: Control
        delete `p`.d.t: Delete p/d/t
        end if: Control
        update _session.other: Update _session/other temporary
        truncate table: Truncate d/t
        drop table: Drop(Table) stage temporary
        call d.p(1): Other
    "#]].assert_eq(&lines.collect::<String>());
}

#[test]
fn mutated_tables_and_variables_are_listed_in_order() {
    let tables = mutated_tables(SCRIPT).iter().map(|path| path.join(".")).collect_vec();
    assert_eq!(tables, ["stage", "my-shop-1.sales.orders", "p.d.t", "_session.other", "d.t"]);
    assert_eq!(declared_variables(SCRIPT), ["n", "m"]);
}

#[test]
fn a_script_only_reads_when_that_is_certain() {
    for sql in [
        "select 1",
        "declare a int64; set a = 1; if a > 0 then select a; end if",
        "create temp table t as select 1 a; insert into t values (2); drop table t",
        "create temp function f() as (1); select f()",
    ] {
        assert!(only_reads(sql), "{sql}");
    }
    for sql in [
        "insert into t values (1)",
        "create table d.t as select 1 a",
        "begin delete from d.t where true; end",
        "outer_loop: while true do truncate table d.t; end while",
        "if a newer_operator b then delete from d.t where true; end if",
        "create temp table t as select 1 a; drop table t; insert into t values (1)",
        "call d.p()",
        "execute immediate 'select 1'",
        "export data options (uri = 'x') as select 1",
        "from t |> insert into d.t",
    ] {
        assert!(!only_reads(sql), "{sql}");
    }
}
