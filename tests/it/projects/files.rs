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
