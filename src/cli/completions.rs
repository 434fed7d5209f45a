//! `completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Outcome, print};

#[derive(Args)]
pub(super) struct Arguments {
    shell: Shell,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    print(script(arguments.shell).trim_end());
    Ok(())
}

fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    // For Bash, clap_complete 4.6 spells our name's hyphen in two ways, and so completes no option.
    String::from_utf8_lossy(&script).replace("dbt__subcmd__fanout", "dbt__fanout")
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn bash_completes_subcommands_and_their_options() {
        let ask = r#"
            ask() {
                COMP_WORDS=(dbt-fanout "$@") COMP_CWORD=$#
                $(complete -p dbt-fanout | sed 's/.*-F \([^ ]*\).*/\1/') dbt-fanout "${@: -1}" ""
                echo "${COMPREPLY[@]}"
            }
            ask prev; ask run --full; ask run-operation --arg
        "#;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, script(Shell::Bash) + ask).unwrap();
        let output = std::process::Command::new("bash").arg(file.path()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "preview\n--full-refresh\n--args\n");
    }
}
