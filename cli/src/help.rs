//! `--help`: the commands by the job that they serve, each with an example.

use clap::Command;

/// A paragraph for each job: its title, and then an example of each of its commands.
const JOBS: &str = include_str!("examples.txt");

pub(crate) fn grouped(mut root: Command) -> Command {
    let (mut listing, heading, name_style) =
        (String::new(), *root.get_styles().get_header(), *root.get_styles().get_literal());
    for (job, examples) in JOBS.split("\n\n").filter_map(|job| job.split_once('\n')) {
        listing += &format!("{heading}{job}:{heading:#}\n");
        for example in examples.lines() {
            let name = example.split(' ').next().unwrap_or(example);
            let Some(command) = root.find_subcommand_mut(name) else { continue };
            let about = command.get_about().cloned().unwrap_or_default();
            listing += &format!("  {name_style}{name:13}{name_style:#}{about}\n{:17}sealcask {example}\n", "");
            let notes = command.get_after_help().map(|notes| format!("{notes}\n\n")).unwrap_or_default();
            *command = std::mem::take(command).after_help(format!("{notes}Example:\n  sealcask {example}"));
        }
        listing.push('\n');
    }
    root.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{heading}Options:{heading:#}\n{{options}}"
    ))
}
