//! Writes the manual's lists of flags and settings from their definitions, and fails when the
//! checked-in pages are stale.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use clap::{Arg, Command, CommandFactory};
use retrywise_core::{Policy, Provider, Rules};

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test -p retrywise-cli --lib reference";

#[test]
fn the_list_of_commands_is_current() {
    check("commands.md", &commands());
}

#[test]
fn the_list_of_settings_is_current() {
    check("settings.md", &settings());
}

/// A page is written by hand down to its mark, and generated from there on.
fn check(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference").join(page);
    let mark = format!("<!-- The rest is generated: {REGENERATE} -->\n");
    let text = fs::read_to_string(&path).unwrap();
    let (by_hand, checked_in) = text.split_once(&mark).expect("the page has lost its mark");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, [by_hand, &mark, generated].concat()).unwrap();
    } else {
        assert!(checked_in == generated, "docs/reference/{page} is stale. Run: {REGENERATE}");
    }
}

/// Each command with its own flags, and then each shared flag once.
fn commands() -> String {
    let mut root = crate::Cli::command();
    root.build();
    let commands = runnable(&root, "");
    let takers = |line: &String| -> Vec<String> {
        let takers = commands.iter().filter(|(_, command)| lines(command).contains(line));
        takers.map(|(name, _)| format!("`{name}`")).collect()
    };

    let mut page = String::new();
    let mut shared: Vec<(Vec<String>, Vec<String>)> = Vec::new();
    for (name, command) in &commands {
        let mut own = String::new();
        for line in lines(command) {
            let takers = takers(&line);
            if takers.len() == 1 || !line.starts_with("- `-") {
                own += &line;
            } else if let Some((_, group)) = shared.iter_mut().find(|(it, _)| *it == takers) {
                group.extend((!group.contains(&line)).then_some(line));
            } else {
                shared.push((takers, vec![line]));
            }
        }
        let about = command.get_about().unwrap();
        let gap = if own.is_empty() { "" } else { "\n" };
        write!(page, "\n## `{name}`\n\n{about}.\n{gap}{own}").unwrap();
    }
    page += "\n## Shared flags\n";
    for (takers, lines) in shared {
        write!(page, "\n**{}**\n\n{}", takers.join(", "), lines.concat()).unwrap();
    }
    page
}

/// The commands under `parent` that can be run, with their whole names.
fn runnable<'a>(parent: &'a Command, prefix: &str) -> Vec<(String, &'a Command)> {
    let mut found = Vec::new();
    for command in parent.get_subcommands().filter(|it| it.get_name() != "help") {
        let name = format!("{prefix}{}", command.get_name());
        let below = runnable(command, &format!("{name} "));
        found.extend((!command.is_subcommand_required_set()).then_some((name, command)));
        found.extend(below);
    }
    found
}

fn lines(command: &Command) -> Vec<String> {
    command.get_arguments().filter(|arg| arg.get_id() != "help").map(line).collect()
}

fn line(arg: &Arg) -> String {
    let takes_a_value = arg.get_action().takes_values();
    let short = arg.get_short().map(|short| format!("-{short},"));
    let long = arg.get_long().map(|long| format!("--{long}"));
    let value = arg.get_value_names().filter(|_| takes_a_value).map(|names| names[0].to_string());
    let usage: Vec<_> = [short, long, value].into_iter().flatten().collect();

    let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if let Some(default) = arg.get_default_values().first().filter(|_| takes_a_value) {
        write!(help, " [default: {}]", default.display()).unwrap();
    }
    if let Some(variable) = arg.get_env() {
        write!(help, " [env: {}]", variable.display()).unwrap();
    }
    format!("- `{}`: {help}\n", usage.join(" "))
}

/// What `policy show` prints for an API and for `direct`, as one table.
fn settings() -> String {
    let shown = |provider| Rules::new(provider, &Policy::default()).unwrap().to_toml();
    let (api, direct) = (shown(Provider::ZENROWS), shown(Provider::DIRECT));
    let mut page = "\n| Setting | Default | Meaning |\n|---|---|---|\n".to_owned();
    for (api, direct) in api.lines().zip(direct.lines()).skip(1) {
        let [(key, api, help), (_, direct, _)] = [api, direct].map(|line| {
            let (setting, help) = line.split_once(" # ").unwrap();
            let (key, value) = setting.trim_end().split_once(" = ").unwrap();
            (key, value, help)
        });
        let per_host = Policy::from_toml(&format!("[hosts.any]\n{key} = {api}")).is_ok();
        let mark = if per_host { "" } else { "†" };
        let other = if api == direct { String::new() } else { format!(" (`{direct}`)") };
        writeln!(page, "| `{key}`{mark} | `{api}`{other} | {help} |").unwrap();
    }
    page
}
