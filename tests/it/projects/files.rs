//! Files as people save them, and files past the limits.

use crate::fixture::{Ran, Shop};

#[test]
fn a_dotenv_file_is_read_as_people_write_it() {
    let shop = Shop::offline();
    let lines = [
        "\u{feff}# Settings",
        "export A = two words # why",
        r"B=C:\Users\zoë\new",
        "C=pa$$word#1",
        "D='${A} # kept'",
        "E=\"${A}\\t\\\"q\\\"\r\nmore\" # why",
        "F=",
        "G=${UNSET:-else}",
        "OUTER=file",
        "H='hunter2",
    ];
    shop.write(".env", &lines.join("\r\n"));
    let sql = "{% for name in 'A B C D E F G OUTER'.split() %}{{ env_var(name) }}|{% endfor %}";
    let ran = Ran::of(
        shop.command(&["compile", "--inline", sql]).env("OUTER", "process").spawn().unwrap(),
    );
    let expected = "two words|C:\\Users\\zoë\\new|pa$$word#1|${A} # kept|two words\t\"q\"\nmore||else|process|\n";
    assert_eq!(ran.stdout, expected, "{}", ran.stderr);
    assert!(!ran.succeeds().says("line 11 of .env").output().contains("hunter2"));
}

#[test]
fn a_dotenv_file_may_choose_the_target() {
    let shop = super::every_kind();
    shop.write(".env", "DBT_TARGET=prod");
    assert_eq!(shop.inline("{{ target.dataset }}"), "prod");
    assert_eq!(shop.run("compile -t dev --inline {{target.dataset}}").succeeds().stdout, "dev\n");
}

#[test]
fn a_template_can_read_no_file() {
    let shop = Shop::offline();
    shop.write("models/private.txt", "hunter2");
    for template in [
        "{% include 'models/private.txt' %}",
        "{% include 'private.txt' ignore missing %}{{ fail() }}",
        "{% import 'models/private.txt' as it %}{{ it }}",
        "{% from 'models/private.txt' import it %}",
        "{% extends 'models/private.txt' %}",
        "{{ open('models/private.txt').read() }}",
        "{{ load_agate_table() }}",
        "{{ modules.os.listdir('.') }}",
        "{{ ''.__class__.__mro__[1].__subclasses__() }}",
        "{{ adapter.upload_file('models/private.txt', 'p', 'd', 't') }}",
    ] {
        let ran = shop.run_with(&["compile", "--no-introspect", "--inline", template]).fails();
        assert!(!ran.output().contains("hunter2"), "{template}");
    }
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_a_loop_of_them_ends() {
    let shop = Shop::offline();
    shop.write("shared/linked.sql", "select 1 as a");
    std::os::unix::fs::symlink("../shared", shop.path().join("models/shared")).unwrap();
    std::os::unix::fs::symlink(".", shop.path().join("shared/again")).unwrap();
    std::os::unix::fs::symlink("gone.sql", shop.path().join("models/broken.sql")).unwrap();
    assert_eq!(shop.listed("--resource-type model --output path"), "models/shared/linked.sql");
}

#[test]
fn a_column_may_have_the_name_of_a_key_that_is_rendered_late() {
    let shop = Shop::offline();
    shop.write("seeds/terms.csv", "description\nfirst\n");
    shop.write(
        "seeds/terms.yml",
        "seeds: [{name: terms, config: {column_types: {description: \"{{ 'string' }}\"}}}]",
    );
    shop.run("check").succeeds().says("No findings");
}

#[cfg(target_os = "linux")]
#[test]
fn what_is_past_a_limit_is_refused_within_a_cap_on_memory_and_time() {
    let aliases = |name: &str, count| vec![format!("*{name}"); count].join(",");
    let levels =
        (1..40).map(|at| format!("l{at}: &l{at} [{}]\n", aliases(&format!("l{}", at - 1), 9)));
    let doubling = (1..60).map(|at| format!("V{at}=${{V{0}}}${{V{0}}}\n", at - 1));
    let hostile = [
        ("models/m.yml", format!("l0: &l0 x\n{}", levels.collect::<String>()), "aliases"),
        (
            "models/m.yml",
            format!(
                "t: [2026-09-01, 2026-09-01 01:02:03+02:00, !x y]\na: &a [{}]\nb: [{}]",
                "1,".repeat(20_000),
                aliases("a", 20_000)
            ),
            "aliases",
        ),
        (
            "models/m.yml",
            format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), aliases("a", 20_000)),
            "aliases",
        ),
        ("models/m.yml", format!("a: {}", "[".repeat(200_000)), "nests"),
        ("models/m.yml", format!("a:\n{}x", "- ".repeat(200_000)), "nests"),
        ("models/m.sql", " ".repeat(65 << 20), "limit of 64 MiB"),
        ("models/m.sql", format!("{{{{ {} }}}}", "(".repeat(200_000)), "limit-exceeded"),
        (
            "models/m.sql",
            "{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}".into(),
            "64 MiB",
        ),
        (".env", format!("V0=x\n{}", doubling.collect::<String>()), "longer than 1 MiB"),
    ];
    for (file, text, why) in hostile {
        let shop = Shop::offline();
        shop.write(file, &text);
        // Processor seconds and data, which do not depend on how busy the machine is.
        let mut capped = std::process::Command::new("sh");
        capped.args(["-c", "ulimit -t 30 && ulimit -d 2000000 && exec \"$0\" check --format json"]);
        capped.arg(env!("CARGO_BIN_EXE_dbt-fanout")).current_dir(shop.path());
        let output = capped.env("RAYON_NUM_THREADS", "2").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains(why), "{text:.60}: {:?} {said:.300}", output.status);
    }
}
