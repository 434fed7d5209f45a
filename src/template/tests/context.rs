//! What depends on the project or the warehouse.

use expect_test::expect;

use super::support::{MODEL, Project};
use crate::base::{Code, Value};
use crate::template::{BUILT_IN_PACKAGE, Phase};

fn text(project: &Project, model: &str) -> String {
    let rendered = project.render(model);
    assert_eq!(rendered.error, None);
    assert!(rendered.unknown.is_none());
    rendered.text
}

/// Macros that print `label`.
fn printing(label: &str, names: &[&str]) -> String {
    names.iter().map(|name| format!("{{% macro {name}() %}}{label}{{% endmacro %}}")).collect()
}

#[test]
fn a_bare_name_is_found_in_the_node_s_package_then_the_root_then_dbt() {
    let mut project = Project::new(&printing("root", &["a", "b", "type_int"]));
    project.packages.push(("utils", printing("utils", &["a", "c"])));
    let model = "{{ a() }} {{ b() }} {{ c is defined }} {{ utils.a() }} {{ type_int() }} {{ dbt.type_int() }}";
    assert_eq!(text(&project, model), "root root False utils root INT64");
    project.package = "utils";
    assert_eq!(text(&project, model), "utils root True utils root INT64");
}

#[test]
fn dispatch_follows_the_search_order() {
    let mut project = Project::new(&printing("root", &["default__a", "default__type_int"]));
    project.packages.push((
        "utils",
        printing("utils", &["bigquery__a", "bigquery__b", "snowflake__c"])
            + &printing("default", &["default__b", "default__c"]),
    ));
    project.packages.push(("shim", printing("shim", &["default__b"])));
    let model = "{% for name in 'abc' %}{{ adapter.dispatch(name, 'utils')() }} {% endfor %}{{ type_int() }}";
    assert_eq!(text(&project, model), "root utils default root");
    project.dispatch = vec![("utils".into(), vec!["absent".into(), "shim".into(), "utils".into()])];
    assert_eq!(text(&project, model), "utils shim default root");
}

#[test]
fn ref_can_be_overridden() {
    let macros = "{% macro ref() %}{{ return(builtins.ref(*varargs, **kwargs).include(database=false)) }}{% endmacro %}";
    let model = "{{ ref('p', 'a', v=2) }}{{ is_incremental() }}{{ dbt.type_int() }}";
    let rendered = Project::new(macros).render(model);
    assert_eq!(rendered.text, "`ds`.`a`FalseINT64");
    let (reference, at) = &rendered.references[0];
    assert_eq!(
        (&*reference.to_string(), at.file, &model[at.range]),
        ("ref('p', 'a', v=2)", MODEL, "ref('p', 'a', v=2)")
    );
    assert_eq!(&model[rendered.is_incremental.unwrap().range], "is_incremental()");
    expect!["[(shop.ref, true), (dbt.is_incremental, true), (dbt.type_int, true), (dbt.default__type_int, false)]"].assert_eq(&format!("{:?}", rendered.macros));
}

#[test]
fn packages_can_read_the_project_s_settings() {
    let model =
        "{{ builtins.ref.config.dependencies['shop'].version }} {{ adapter.config.target_name }}";
    assert_eq!(text(&Project::new(""), model), "1.0 dev");
}

#[test]
fn a_failing_ref_hides_no_later_one_and_runs_no_query() {
    let project = Project { is_online: true, ..Project::new("") };
    let rendered = project.render(
        "{{ ref('missing_a') }}{{ ref('missing_b') }}{{ source('s', 't') }}{{ run_query('x') }}",
    );
    assert_eq!(rendered.error.unwrap().message, "no model `missing_a`");
    assert_eq!(rendered.references.len(), 3);
    assert!(project.events.lock().is_empty());
}

#[test]
fn offline_the_warehouse_is_unknown_and_no_error() {
    for (model, expected) in [
        ("{{ run_query('x').columns[0].values() | join(',') ~ 1 }}!", "__unknown__!"),
        ("{% for c in adapter.get_columns_in_relation(this) %}{{ c }}{% endfor %}!", "!"),
        ("{% set a, b = adapter.execute('x') %}{{ a.code }}", "__unknown__"),
        (
            "{% call statement('s', true) %}x{% endcall %}{{ load_result('s').data[0][0] + 1 }}",
            "__unknown__",
        ),
        (
            "{% do load_relation(this) %}{{ exceptions.raise_compiler_error('no') }}!",
            "__unknown__!",
        ),
        ("{{ ref(env_var('NOPE')) }}{{ get_merge_sql() }}", "__unknown____unknown__"),
    ] {
        let rendered = Project::new("").render(model);
        assert_eq!((rendered.error, &*rendered.text), (None, expected));
        assert_eq!(rendered.unknown.unwrap().span.file, MODEL);
    }
}

#[test]
fn a_sketch_never_reaches_the_warehouse() {
    let project = Project { is_online: true, ..Project::new("") };
    let rendered = project.render("{% do run_query('delete from t where ' ~ env_var('NOPE')) %}");
    assert_eq!(rendered.unknown.unwrap().reason, "the environment variable `NOPE` is not set");
    assert!(project.events.lock().is_empty());
}

#[test]
fn queries_give_tables() {
    let project = Project { is_online: true, ..Project::new("") };
    let model = "{% set t = run_query('select 1') %}
{{ t | length }} {{ t.column_names }} {{ t.columns[0].values() }} {{ t.columns['region'] | list }}
{{ t[0].region }} {{ t.rows[-1]['id'] }} {{ t[0].dict() }} {{ t.columns | map(attribute='name') | list }}
{% for id, region in t %}{{ id }}{{ region }} {% endfor %}{{ t.rename(['a']).exclude('region').limit(1)[0].items() }}
{% call statement('s', fetch_result=true) %}select 2{% endcall %}{% set r = load_result('s') %}{{ r.data[1][0] }} {{ r.response.rows_affected }}
{{ load_relation(ref('orders')).is_table }} {{ load_relation(this) }} {{ adapter.get_columns_in_relation(ref('orders')) }}
{{ adapter.check_schema_exists('proj', 'no') }} {{ list_relations_without_caching(this) }} {{ get_columns_in_query('x') }}
{%- do adapter.execute_ext('x', variable_set_values=[{'n': 1}], worker_pool_size=-1) %}
{%- do adapter.execute_ext('y', variable_set_values=none) %}
{%- do drop_relation(ref('orders')) %}{% do drop_relation(this) %}{% do log('done', info=true) %}";
    expect![[r#"

        2 ('id', 'region') (1, 2) ['us', None]
        us 2 {'id': 1, 'region': 'us'} ['id', 'region']
        1us 2None (('a', 1),)
        2 2
        True None [<BigQueryColumn id (INT64, NULLABLE)>, <BigQueryColumn region (STRING, NULLABLE)>]
        False [<BigQueryRelation `proj`.`ds`.`orders`>] ['id', 'region']"#]].assert_eq(&text(&project, model));
    expect![[r#"
        select 1
        select 2
        select * from ( x ) as __dbt_sbq where false and current_timestamp() = current_timestamp() limit 0
        x with {"variable_set_values":[{"n":1}],"worker_pool_size":-1}
        y
        DROP TABLE IF EXISTS `proj`.`ds`.`orders`
        Info: done"#]].assert_eq(&project.events.lock().join("\n"));
    assert_eq!(
        project.render("{{ run_query('broken') }}").error.unwrap().message,
        "Syntax error at [1:1]"
    );
    let refusal = project.render("{{ get_merge_sql() }}").error.unwrap().message;
    assert_eq!(refusal, "dbt's macro `get_merge_sql` is not supported by dbt-fanout");
}

#[test]
fn yaml_keeps_and_converts_types() {
    let project = Project { is_yaml: true, phase: Phase::Parse, ..Project::new("") };
    for (model, expected) in [
        ("{{ var('days') }}", Value::from(3)),
        ("{{ var('days') }} ", "3 ".into()),
        ("{{ 1 + 2 }}", "3".into()),
        ("{{ var('days') | as_text }}", "3".into()),
        ("{{ '4' | as_number }}", 4.into()),
        ("{{ (target.name == 'dev') | as_bool }}", true.into()),
        ("{{ \"[1, 'a', None]\" | as_native }}", Value::list([1.into(), "a".into(), Value::NULL])),
        ("{{ '007' | as_native }}", "007".into()),
        ("{{ doc('orders') }}", "One row an order.".into()),
    ] {
        assert_eq!(project.render(model).value, expected, "{model}");
    }
    assert!(project.render("{{ env_var('NOPE') | as_number }}").value.is_unknown());
    assert_eq!(project.render("{{ var('nope') }}").error.unwrap().code, Code::UndefinedVar);
    for model in ["{{ 'true' | as_bool }}", "{{ 'x' | as_number }}", "{{ ref('a') }}"] {
        assert_eq!(project.render(model).error.unwrap().code, Code::JinjaError, "{model}");
    }
}

#[test]
fn secrets_reach_no_message() {
    let project = Project { is_yaml: true, ..Project::new("") };
    let secret = "env_var('DBT_ENV_SECRET_KEY')";
    assert_eq!(project.render(&format!("{{{{ {secret} }}}}")).value, "hunter2".into());
    let rendered =
        project.render(&format!("{{{{ log({secret}) or {secret} | upper | as_number }}}}"));
    let said = format!("{:?} {:?}", rendered.error.unwrap(), project.events.lock());
    assert!(!said.to_lowercase().contains("hunter"), "{said}");
    assert!(Project::new("").render(&format!("{{{{ {secret} }}}}")).error.is_some());
}

#[test]
fn macros_are_called_with_data() {
    let macros = "{% test positive(model, n=1) %}{{ return([model, n]) }}{% endtest %}
        {% materialization m, adapter='bigquery', supported_languages=['sql'] -%} x {%- endmaterialization %}
        {% macro overridden() %}1{% endmacro %}";
    let scope = Project::new(macros).scope();
    let macros = scope.macros.clone().unwrap();
    let call = |name, positional: &[Value]| {
        macros.resolve("shop", name).unwrap().call(positional, &[], &scope).value
    };
    assert_eq!(call("test_positive", &["a".into()]), Value::list([Value::from("a"), 1.into()]));
    assert_eq!(call("materialization_m_bigquery", &[]), "x".into());
    assert_eq!(call("generate_schema_name", &["x".into(), Value::NULL]), "ds_x".into());
    assert_eq!(call("overridden", &[]), 7.into());
}

#[test]
fn every_built_in_macro_compiles() {
    let macros = Project::new("").scope().macros.unwrap();
    assert!(macros.get(BUILT_IN_PACKAGE, "date_spine").is_some());
    for built_in in macros.iter() {
        assert_eq!(built_in.syntax_error(), None, "{built_in:?}");
        assert!(!crate::template::is_unsupported_dbt_macro(&built_in.name), "{built_in:?}");
    }
}

#[test]
fn the_last_day_of_9999_has_a_zone_and_an_instant() {
    let model = "{% set never = modules.pytz.utc.localize(modules.datetime.datetime(9999, 12, 31, 23)) %}\
        {{ never.timestamp() }} {{ never.astimezone(modules.pytz.timezone('America/Lima')) }}";
    assert_eq!(text(&Project::new(""), model), "253402297200.0 9999-12-31 18:00:00-05:00");
}
