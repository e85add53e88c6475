//! The order of `--help`: what most people need comes first.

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

/// A command with too many flags to read through.
struct Layout {
    command: &'static str,
    /// The long flags that lead its help. Headings stand in the order of their first flags, so the
    /// first flag that the command declares must be among these.
    common: &'static [&'static str],
    /// The heading for the flags that have none.
    rest: &'static str,
}

const LAYOUTS: [Layout; 5] = [
    Layout {
        command: "fetch",
        common: &["output", "js-render", "premium-proxy", "escalate", "cache", "provider"],
        rest: "Output",
    },
    Layout {
        command: "extract",
        common: &["mode", "output", "js-render", "premium-proxy", "no-fallback"],
        rest: "Output",
    },
    Layout {
        command: "run",
        common: &[
            "out",
            "dry-run",
            "max-credits",
            "js-render",
            "expect-selector",
            "escalate",
            "provider",
            "policy",
        ],
        rest: "Job",
    },
    Layout {
        command: "serve",
        common: &["listen", "max-credits", "escalate", "cache", "provider", "policy"],
        rest: "Gateway",
    },
    Layout {
        command: "mcp",
        common: &["max-credits", "max-chars", "escalate", "cache", "provider", "policy"],
        rest: "Provider",
    },
];

/// Changes how the help reads, and nothing about parsing.
pub(crate) fn arrange(mut root: Command) -> Command {
    for command in root.get_subcommands_mut() {
        if let Some(layout) = LAYOUTS.iter().find(|it| it.command == command.get_name()) {
            *command = layout.apply(std::mem::take(command));
        }
    }
    root.help_template(TEMPLATE)
}

impl Layout {
    fn apply(&self, command: Command) -> Command {
        // clap's own --help has no heading, and would stand alone above the common flags.
        let help = Arg::new("help").short('h').long("help").action(ArgAction::Help);
        let help = help.help("Print help").help_heading(COMMON).display_order(usize::MAX);
        command.disable_help_flag(true).mut_args(|arg| self.place(arg)).arg(help)
    }

    fn place(&self, arg: Arg) -> Arg {
        match self.common.iter().position(|&flag| arg.get_long() == Some(flag)) {
            Some(place) => arg.help_heading(COMMON).display_order(place),
            None if arg.is_positional() || arg.get_help_heading().is_some() => arg,
            None => arg.help_heading(self.rest),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn a_long_help_leads_with_its_common_flags() {
        let mut root = arrange(crate::Cli::command());
        for layout in LAYOUTS {
            let help = root.find_subcommand_mut(layout.command).unwrap().render_help().to_string();
            let first = help.split("\n\n").find(|section| section.contains("\n      --")).unwrap();
            assert!(first.starts_with(COMMON), "{help}");
            let flags = first.lines().filter_map(|line| line.get(6..)?.strip_prefix("--"));
            let flags: Vec<_> = flags.filter_map(|line| line.split(' ').next()).collect();
            assert_eq!(flags, [layout.common, &["help"]].concat());
        }
    }
}
