//! `--help`: the commands by the job that they serve, each with an example.

use clap::Command;

/// An example starts with the name of its command.
const JOBS: [(&str, &[&str]); 6] = [
    (
        "Use servers",
        &[
            "adopt ~/.claude.json",
            "add npm:@modelcontextprotocol/server-filesystem --name files",
            "run files --read ~/notes -- ~/notes",
            "call files list_allowed_directories --read ~/notes -- ~/notes",
            "approve files --withheld",
            "gateway gateway.toml",
        ],
    ),
    (
        "Keep them up to date",
        &["list --containing npm:axios", "outdated", "update files", "rollback files", "remove files --purge", "gc"],
    ),
    (
        "Make a bundle",
        &[
            "init pypi:mcp-server-git --name git",
            "lock --update",
            "build -o git.cask",
            "inspect git.cask --sbom",
            "diff old.cask git.cask",
        ],
    ),
    (
        "Sign and distribute",
        &[
            "keygen release",
            "sign git.cask --key release.key",
            "push git.cask oci://registry.example/mcp/git:1",
            "pull oci://registry.example/mcp/git:1 -o git.cask",
            "install oci://registry.example/mcp/git:1",
        ],
    ),
    (
        "Verify",
        &[
            "trust add release.pub --for git",
            "verify git.cask --key release.pub",
            "verify-file notes.txt --signature notes.sigstore.json --key release.pub",
            "check .mcp.json",
            "audit show --since 1d",
        ],
    ),
    ("This tool", &["doctor", "completions bash", "man -o man1"]),
];

pub(crate) fn grouped(mut root: Command) -> Command {
    let (mut listing, heading, name_style) =
        (String::new(), *root.get_styles().get_header(), *root.get_styles().get_literal());
    for (job, examples) in JOBS {
        listing += &format!("{heading}{job}:{heading:#}\n");
        for example in examples {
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
