//! A secret reaches no output and no artifact, least of all when something is wrong with it.

use serde_json::json;

use crate::fixture::{Ran, Shop, fan_out};
use crate::support::stand_in::{Config, StandIn};

const SECRET: &str = "hunter2";

const COMMANDS: &[&str] = &[
    "check",
    "check --format json",
    "debug",
    "preview m --online",
    "show -s m",
    "build --debug",
    "run --debug --log-format json",
    "run --dry-run",
    "retry --debug",
];

#[track_caller]
fn assert_kept(shop: &Shop) {
    for line in COMMANDS {
        let mut command = shop.command(&line.split(' ').collect::<Vec<_>>());
        let ran = Ran::of(command.env("DBT_ENV_SECRET_KEY", SECRET).spawn().unwrap());
        assert!(!ran.output().contains(SECRET), "{line}:\n{}", ran.output());
    }
    let artifacts =
        ignore::WalkBuilder::new(shop.path().join("target")).standard_filters(false).build();
    for path in artifacts.flatten().map(ignore::DirEntry::into_path).filter(|it| it.is_file()) {
        assert!(!std::fs::read_to_string(&path).unwrap().contains(SECRET), "{}", path.display());
    }
}

#[test]
fn a_run_that_works_shows_no_credential() {
    let sql = "select @n as n /* {{ target }} {{ tojson(target) }} */";
    let shop = Shop::new().setting("token", SECRET).model(&fan_out(2, "", "", sql));
    assert_kept(&shop);
    assert_eq!(shop.rows("select count(*) from $ds.m"), "4");
}

#[test]
fn a_template_cannot_read_a_secret_variable() {
    let shop = Shop::new().model("select '{{ env_var('DBT_ENV_SECRET_KEY') }}' as n");
    assert_kept(&shop);
    shop.run("run").fails().says("DBT_ENV_SECRET_KEY");
}

#[test]
fn credentials_that_are_refused_are_not_shown() {
    let stand_in = StandIn::start(Config::default());
    let (endpoint, variable) = (stand_in.endpoint(), "{{ env_var('DBT_ENV_SECRET_KEY') }}");
    let key = json!({"type": "service_account", "client_email": "a@b", "private_key": SECRET});
    for settings in [
        json!({"token": format!("{SECRET}\n")}),
        json!({"token": [SECRET]}),
        json!({"token": format!("{{{{ {SECRET}")}),
        json!({"token": null, "refresh_token": SECRET, "client_id": "a", "client_secret": SECRET, "token_uri": format!("{endpoint}/none")}),
        json!({"method": "service-account-json", "keyfile_json": key}),
        json!({"method": "service-account-json", "keyfile_json": key.to_string()}),
        json!({"method": "service-account", "keyfile": key.to_string()}),
        json!({"method": variable}),
        json!({"priority": variable}),
        json!({"threads": variable}),
        json!({"api_endpoint": format!("http://user:{SECRET}@127.0.0.1:9"), "job_retry_deadline_seconds": 1}),
    ] {
        let settings = settings.as_object().unwrap().clone().into_iter();
        let shop =
            settings.fold(Shop::behind(&stand_in), |shop, (key, value)| shop.setting(&key, value));
        assert_kept(&shop.model("select 1 as n"));
    }
}

#[test]
fn a_profile_that_is_no_yaml_is_not_quoted() {
    let shop = Shop::offline().model("select 1 as n");
    for line in ["token: \"$", "token: *$", "token: !$ x", "token: $: x"] {
        let line = line.replace('$', SECRET);
        shop.write("profiles.yml", &format!("shop:\n  outputs:\n    default:\n      {line}\n"));
        shop.run("run").exits(2).says("profiles.yml");
        assert_kept(&shop);
    }
}
