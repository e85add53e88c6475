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
    let mut root = crate::help::arrange(crate::Cli::command());
    root.build();
    let commands = runnable(&root, "");

    let mut page = String::new();
    let mut shared: Vec<(Vec<String>, Vec<Entry>)> = Vec::new();
    for (name, command) in &commands {
        let mut own = Vec::new();
        for arg in arguments(command) {
            let line = line(arg);
            let uses = uses_of(&line, &commands);
            let is_common = uses.iter().any(|(_, arg)| !arg.is_hide_short_help_set());
            let takers: Vec<_> = uses.iter().map(|(name, _)| format!("`{name}`")).collect();
            let entry = if is_common { Entry::Described(line) } else { Entry::named(arg) };
            if takers.len() == 1 || arg.is_positional() {
                own.push(entry);
            } else if let Some((_, group)) = shared.iter_mut().find(|(names, _)| *names == takers) {
                group.extend((!group.contains(&entry)).then_some(entry));
            } else {
                shared.push((takers, vec![entry]));
            }
        }
        let about = command.get_about().unwrap();
        let gap = if own.is_empty() { "" } else { "\n" };
        write!(page, "\n## `{name}`\n\n{about}.\n{gap}{}", list(&own)).unwrap();
    }
    page += "\n## Shared flags\n";
    for (takers, entries) in shared {
        write!(page, "\n**{}**\n\n{}", takers.join(", "), list(&entries)).unwrap();
    }
    page
}

/// How the page lists an argument.
#[derive(PartialEq)]
enum Entry {
    /// A whole line, for an argument that `-h` shows.
    Described(String),
    /// Only the name, for a flag that is left to `--help`.
    Named(String),
}

impl Entry {
    fn named(flag: &Arg) -> Self {
        Self::Named(format!("`--{}`", flag.get_long().unwrap()))
    }
}

fn list(entries: &[Entry]) -> String {
    let mut text = String::new();
    let mut names = Vec::new();
    for entry in entries {
        match entry {
            Entry::Described(line) => text += line,
            Entry::Named(name) => names.push(name.as_str()),
        }
    }
    if !names.is_empty() {
        writeln!(text, "- In `--help`: {}", names.join(", ")).unwrap();
    }
    text
}

/// The commands that have an argument with this line, each with its own copy of the argument.
fn uses_of<'a>(wanted: &str, commands: &'a [(String, &'a Command)]) -> Vec<(&'a str, &'a Arg)> {
    let find = |command| arguments(command).find(|arg| line(arg) == wanted);
    commands.iter().filter_map(|(name, command)| Some((name.as_str(), find(*command)?))).collect()
}

/// The commands under `parent` that can be run, with their whole names.
fn runnable<'a>(parent: &'a Command, prefix: &str) -> Vec<(String, &'a Command)> {
    let mut found = Vec::new();
    for command in parent.get_subcommands().filter(|command| command.get_name() != "help") {
        let name = format!("{prefix}{}", command.get_name());
        let below = runnable(command, &format!("{name} "));
        found.extend((!command.is_subcommand_required_set()).then_some((name, command)));
        found.extend(below);
    }
    found
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| arg.get_id() != "help")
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

/// The settings that few people change. The page names them, and `policy show` describes them.
const RARE_SETTINGS: &str = "charged_statuses free_statuses multiplier floor pause keep_late \
    queue_timeout start_slots wait_for_plan learn_rate wait_for_rate metered \
    budget.overall_reserve budget.window budget.refund breaker.window breaker.adaptive \
    breaker.sample breaker.gap breaker.min_park breaker.max_park breaker.block_park limits.url \
    limits.body limits.answer limits.hosts";

/// What `policy show` prints for an API and for `direct`, as one table.
fn settings() -> String {
    let shown = |provider| Rules::new(provider, &Policy::default()).unwrap().to_toml();
    let (api, direct) = (shown(Provider::ZENROWS), shown(Provider::DIRECT));
    let mut page = "\n| Setting | Default | Meaning |\n|---|---|---|\n".to_owned();
    let mut rare = Vec::new();
    for (api, direct) in api.lines().zip(direct.lines()).skip(1) {
        let [(key, api, help), (_, direct, _)] = [api, direct].map(|line| {
            let (setting, help) = line.split_once(" # ").unwrap();
            let (key, value) = setting.trim_end().split_once(" = ").unwrap();
            (key, value, help)
        });
        let per_host = Policy::from_toml(&format!("[hosts.any]\n{key} = {api}")).is_ok();
        let mark = if per_host { "" } else { "†" };
        if RARE_SETTINGS.split(' ').any(|name| name == key) {
            rare.push(format!("`{key}`{mark}"));
            continue;
        }
        let other = if api == direct { String::new() } else { format!(" (`{direct}`)") };
        writeln!(page, "| `{key}`{mark} | `{api}`{other} | {help} |").unwrap();
    }
    page += "\nThe rest are rarely changed. `retrywise policy show` prints their defaults and meanings:\n";
    writeln!(page, "{}.", rare.join(", ")).unwrap();
    page
}
