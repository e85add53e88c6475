//! The layout of the help: `-h` shows the flags that people use daily, and `--help` shows them all.

use clap::{Arg, ArgAction, Command};

const COMMON: &str = "Common options";

const TEMPLATE: &str = "\
{about}

{usage-heading} {usage}

Examples:
  retrywise demo                                        # see it work, with no key
  retrywise fetch https://example.com/ -o page.html     # the key is in ZENROWS_API_KEY
  retrywise run urls.csv --out job --max-credits 5000   # the same command again resumes it

{all-args}{after-help}";

/// The help of a command that has too many flags to read through.
struct Layout {
    /// The command's whole name, such as `policy show`.
    command: &'static str,
    /// The long flags that `-h` shows, in order. They also come first in `--help`.
    common: &'static str,
    /// The heading in `--help` for the other flags that have no heading of their own.
    rest: &'static str,
}

const LAYOUTS: &[Layout] = &[
    Layout {
        command: "fetch",
        common: "output json js-render premium-proxy escalate header expect-selector schema field \
                 cache provider policy",
        rest: "Output",
    },
    Layout {
        command: "extract",
        common: "mode output json js-render premium-proxy cache policy",
        rest: "Output",
    },
    Layout {
        command: "run",
        common: "out dry-run max-credits sitemap follow schema field keep-fresh js-render escalate \
                 expect-selector reject-text missing-ok cache concurrency provider policy",
        rest: "Job",
    },
    Layout {
        command: "serve",
        common: "listen token-file max-credits escalate cache provider policy",
        rest: "Gateway",
    },
    Layout {
        command: "mcp",
        common: "max-credits max-chars escalate cache provider policy",
        rest: "Provider",
    },
    Layout { command: "account", common: "check dry-run json provider policy", rest: "Check" },
    Layout { command: "ledger set", common: "account period provider policy", rest: "Count" },
    Layout { command: "policy show", common: "provider policy set", rest: "Policy" },
    Layout {
        command: "policy explain",
        common: "retry-after code url json provider policy set",
        rest: "Answer",
    },
    Layout { command: "sandbox", common: "list api listen", rest: "Scenario" },
    Layout { command: "simulate", common: "clients plot policy set", rest: "Simulation" },
    Layout { command: "simulate nights", common: "history keep-fresh", rest: "Simulation" },
    Layout { command: "simulate routes", common: "urls hosts", rest: "Simulation" },
];

/// Changes how the help reads, and nothing about parsing.
pub(crate) fn arrange(root: Command) -> Command {
    arrange_subcommands(root, "").help_template(TEMPLATE)
}

fn arrange_subcommands(parent: Command, prefix: &str) -> Command {
    parent.mut_subcommands(|command| {
        let name = format!("{prefix}{}", command.get_name());
        let command = arrange_subcommands(command, &format!("{name} "));
        match LAYOUTS.iter().find(|layout| layout.command == name) {
            Some(layout) => layout.apply(command),
            // clap passes a parent's `disable_help_flag` down, so each command gets its own flag.
            None => command.disable_help_flag(true).arg(help_flag("Print help")),
        }
    })
}

impl Layout {
    fn apply(&self, command: Command) -> Command {
        // clap's own --help has no heading, and would stand alone above the common flags.
        let help = help_flag("Print help; --help lists every flag")
            .long_help("Print help; -h lists only the common flags")
            .help_heading(COMMON)
            .display_order(usize::MAX);
        let command = command.disable_help_flag(true).arg(help);
        // clap orders the headings by their first flags, and `mut_arg` moves a flag to the end.
        let flags = command.get_arguments().filter(|arg| !arg.is_positional());
        let ids: Vec<_> = flags.map(|arg| arg.get_id().clone()).filter(|id| id != "help").collect();
        ids.into_iter().fold(command, |command, id| command.mut_arg(id, |arg| self.place(arg)))
    }

    fn place(&self, arg: Arg) -> Arg {
        match self.common.split(' ').position(|flag| arg.get_long() == Some(flag)) {
            Some(place) => arg.help_heading(COMMON).display_order(place),
            None if arg.get_help_heading().is_some() => arg.hide_short_help(true),
            None => arg.help_heading(self.rest).hide_short_help(true),
        }
    }
}

fn help_flag(text: &'static str) -> Arg {
    Arg::new("help").short('h').long("help").action(ArgAction::Help).help(text)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn help(command: &str, flag: &str) -> String {
        let words = ["retrywise"].into_iter().chain(command.split(' ')).chain([flag]);
        arrange(crate::Cli::command()).try_get_matches_from(words).unwrap_err().to_string()
    }

    fn long_flags(help: &str) -> Vec<&str> {
        let flags = help.lines().filter_map(|line| line.get(6..)?.strip_prefix("--"));
        flags.filter_map(|line| line.split(' ').next()).collect()
    }

    #[test]
    fn the_short_help_is_a_screen_of_common_flags_and_the_long_help_leads_with_them() {
        for layout in LAYOUTS {
            let common: Vec<_> = layout.common.split(' ').chain(["help"]).collect();
            let (short, long) = (help(layout.command, "-h"), help(layout.command, "--help"));
            assert_eq!(long_flags(&short), common, "{short}");
            assert!(short.lines().count() <= 40, "{short}");
            assert!(long_flags(&long).starts_with(&common), "{long}");
            assert!(long_flags(&long).len() > common.len(), "{long}");
        }
    }

    #[test]
    fn a_command_under_one_with_a_layout_keeps_its_help() {
        assert!(help("simulate contention", "-h").contains("--clients"));
    }
}
