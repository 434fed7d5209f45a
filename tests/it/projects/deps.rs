//! `deps`, against a mock of the hub on loopback and repositories on disk.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use crate::fixture::{Ran, Shop};

/// Serves `acme/kit`, whose release 1.1.0 needs `acme/bolts` below 2.
struct Hub {
    url: String,
    kit_versions: Arc<Mutex<Vec<&'static str>>>,
}

impl Hub {
    fn start() -> Hub {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let kit_versions =
            Arc::new(Mutex::new(vec!["1.0.0", "1.1.0", "1.2.0-b1", "1.9.0", "2.0.0"]));
        let hub = Hub { url: url.clone(), kit_versions: kit_versions.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let body = hub.answer(head[0].split(' ').nth(1).unwrap());
                let status = if body.is_empty() { 404 } else { 200 };
                let head = format!(
                    "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                    body.len()
                );
                _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Hub { url, kit_versions }
    }

    fn answer(&self, path: &str) -> Vec<u8> {
        let listing = |name: &str, versions: &[&str]| {
            let release = |version: &&str| {
                let needs = json!([{"package": "acme/bolts", "version": "<2.0.0"}]);
                let release = json!({
                    "packages": if (name, *version) == ("kit", "1.1.0") { needs } else { json!([]) },
                    "require_dbt_version": if *version == "1.9.0" { json!([">=3.0.0"]) } else { json!([]) },
                    "downloads": {"tarball": format!("{}tar/{name}/{version}", self.url)},
                });
                (version.to_string(), release)
            };
            json!({"versions": Json::Object(versions.iter().map(release).collect())})
                .to_string()
                .into()
        };
        match path.split('/').collect::<Vec<_>>()[1..] {
            ["api", "v1", "acme", "kit.json"] => listing("kit", &self.kit_versions.lock()),
            ["api", "v1", "acme", "bolts.json"] => listing("bolts", &["1.0.0", "1.10.0", "2.0.0"]),
            ["tar", name, version] => archive(&package(&name.replace('~', "../"), version)),
            _ => Vec::new(),
        }
    }

    fn shop(&self, packages: &str) -> Shop {
        let shop = Shop::offline();
        shop.write(".env", &format!("DBT_PACKAGE_HUB_URL={}", self.url));
        shop.write("packages.yml", &format!("packages: {packages}"));
        shop
    }
}

fn package(name: &str, version: &str) -> [(&'static str, String); 2] {
    let text = format!("{{% macro version() %}}{version}{{% endmacro %}}");
    [("dbt_project.yml", format!("name: {name}")), ("macros/version.sql", text)]
}

fn archive(files: &[(&str, String)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, format!("top-1/{path}"), text.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// Commits a version of the package `tools` to `repository/inner`, and gives the commit.
fn commit(shop: &Shop, version: &str) -> String {
    for (path, text) in package("tools", version) {
        shop.write(&format!("repository/inner/{path}"), &text);
    }
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(line.split(' '));
        let output = git.current_dir(shop.path().join("repository")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    for line in ["init -b main", "add .", "commit -m next", &format!("tag -a v{version} -m tag")] {
        git(line);
    }
    git("rev-parse HEAD")
}

#[test]
fn hub_packages_are_chosen_locked_and_upgraded() {
    let hub = Hub::start();
    let shop = hub.shop("[{package: acme/kit, version: ['>=1.0.0', '<2.0.0']}]");
    let versions = "{{ kit.version() }} {{ bolts.version() }}";
    shop.run("deps").succeeds();
    assert_eq!(shop.inline(versions), "1.1.0 1.10.0");
    let lock =
        "packages:\n  - name: kit\n    package: acme/kit\n    version: 1.1.0\n  - name: bolts\n";
    assert!(shop.read("package-lock.yml").starts_with(lock));

    hub.kit_versions.lock().push("1.3.0");
    shop.run("deps").succeeds();
    assert_eq!(shop.inline(versions), "1.1.0 1.10.0");
    shop.run("deps --upgrade").succeeds();
    assert_eq!(shop.inline("{{ kit.version() }} {{ bolts is defined }}"), "1.3.0 False");
}

#[test]
fn a_failure_leaves_the_packages_and_the_lock_as_they_were() {
    let hub = Hub::start();
    let shop = hub.shop("[{package: acme/kit, version: 1.0.0}]");
    shop.run("deps").succeeds();
    let lock = shop.read("package-lock.yml");
    for (packages, why) in [
        (
            "{package: acme/kit, version: 1.1.0}, {package: acme/bolts, version: 2.0.0}",
            "no release",
        ),
        ("{package: acme/gone, version: 1.0.0}", "404"),
        ("{package: acme/kit, version: latest}", "is not a version"),
        ("{package: acme/kit}", "needs a `version`"),
        ("{local: nowhere}", "nowhere: cannot open"),
        ("{local: dbt_packages/kit}", "installing would replace"),
        (&format!("{{tarball: '{}tar/~~out/1', name: out}}", hub.url), "more than letters"),
    ] {
        shop.write("packages.yml", &format!("packages: [{packages}]"));
        shop.run("deps").fails().says(why);
        assert_eq!(shop.read("package-lock.yml"), lock);
        assert!(shop.read("dbt_packages/kit/macros/version.sql").contains("1.0.0"));
        assert_eq!(std::fs::read_dir(shop.path().join("dbt_packages")).unwrap().count(), 1);
    }
}

#[test]
fn git_packages_are_locked_to_a_commit() {
    let shop = Shop::offline();
    let (first, second) = (commit(&shop, "1"), commit(&shop, "2"));
    let installs = |revision: &str| {
        let url = shop.path().join("repository");
        let entry = json!({"git": url, "revision": revision, "subdirectory": "inner"});
        shop.write("dependencies.yml", &json!({"packages": [entry]}).to_string());
        shop.run("deps").succeeds();
        shop.inline("{{ tools.version() }}")
    };
    assert_eq!(["v1", &first, &first[..9], "main"].map(installs), ["1", "1", "1", "2"]);
    assert!(shop.read("package-lock.yml").contains(&second));
    commit(&shop, "3");
    assert_eq!(installs("main"), "2");
}

#[test]
fn a_token_reaches_neither_the_lock_file_nor_an_error() {
    let shop = Shop::offline();
    commit(&shop, "1");
    shop.write(
        "packages.yml",
        "packages:\n- git: \"./{{ env_var('DBT_ENV_SECRET_PATH') }}\"\n  subdirectory: inner",
    );
    let deps = |secret| {
        Ran::of(shop.command(&["deps"]).env("DBT_ENV_SECRET_PATH", secret).spawn().unwrap())
    };
    assert!(!deps("hunter2").fails().output().contains("hunter2"));
    assert!(!deps("repository").succeeds().output().contains("repository"));
    assert!(!shop.read("package-lock.yml").contains("repository"));
}

#[test]
fn missing_packages_are_one_finding_until_they_are_installed() {
    let shop = Shop::offline().model("select {{ kit.version() }} from {{ ref('parts') }}");
    shop.write("models/m.yml", "models: [{name: m, data_tests: [kit.sound]}]");
    shop.write("packages.yml", "packages:\n  - local: vendor/kit\n");
    for (path, text) in package("kit", "1") {
        shop.write(&format!("vendor/kit/{path}"), &text);
    }
    shop.write("vendor/kit/models/parts.sql", "select 1 as id");
    shop.write(
        "vendor/kit/tests/generic/sound.sql",
        "{% test sound(model) %}select 1{% endtest %}",
    );
    shop.run("check").fails().says("run `dbt-fanout deps`").says("1 error, 0 warnings");
    shop.run("deps").succeeds();
    shop.run("deps").succeeds();
    shop.run("check").succeeds().says("No findings");
    // As dbt-core 1.11 computes it for this list.
    assert!(
        shop.read("package-lock.yml")
            .ends_with("sha1_hash: 171d6918655e1c982daefa01ab52dc907d15ee59\n")
    );
    assert_eq!(shop.read("vendor/kit/models/parts.sql"), "select 1 as id");
}
