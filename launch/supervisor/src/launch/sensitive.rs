//! The paths that are granted only with `--allow-sensitive`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, IoContext, Result, shell};
use sealcask_places::client_configs::CLIENTS;
use sealcask_places::{HostPath, Places};

/// Relative to the user's home.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    ".ssh", ".aws", ".gnupg", ".kube", ".azure", ".docker", ".oci", ".password-store", ".pki", ".sigstore",
    ".terraform.d", ".vault-token", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".git-credentials",
    ".cargo/credentials.toml", ".gem/credentials", ".cache/huggingface/token",
    ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json",
    ".config/containers", ".config/doctl", ".config/gcloud", ".config/gh", ".config/git/credentials",
    ".config/glab-cli", ".config/op", ".config/rclone", ".config/sops",
    ".local/share/keyrings", ".local/share/kwalletd",
    ".mozilla", ".thunderbird", ".config/BraveSoftware", ".config/chromium", ".config/google-chrome",
    ".config/google-chrome-beta", ".config/google-chrome-unstable", ".config/microsoft-edge", ".config/mozilla",
    ".config/opera", ".config/vivaldi", ".librewolf", ".zen",
    "snap/firefox", "snap/chromium", "snap/brave", "snap/opera", "snap/thunderbird", "snap/bitwarden", "snap/docker",
    ".var/app/org.mozilla.firefox", ".var/app/org.mozilla.Thunderbird", ".var/app/org.chromium.Chromium",
    ".var/app/com.google.Chrome", ".var/app/com.brave.Browser", ".var/app/com.microsoft.Edge",
    ".var/app/io.gitlab.librewolf-community", ".var/app/com.bitwarden.desktop",
    ".config/1Password", ".config/Bitwarden", ".config/Bitwarden CLI", ".config/Signal", ".config/Slack",
    ".config/discord", ".config/github-copilot", ".config/hub", ".config/Code/User/globalStorage",
    ".config/Cursor/User/globalStorage", ".local/share/opencode/auth.json", ".claude.json.backup", ".mcp-auth",
    ".m2/settings.xml", ".gradle/gradle.properties", ".s3cfg", ".boto", ".databrickscfg", ".yarnrc.yml",
    ".bash_history", ".zsh_history", ".psql_history", ".mysql_history", ".local/share/fish/fish_history",
];
/// What the user's shell, desktop and tools run by themselves. Relative to the user's home, unless absolute.
#[rustfmt::skip]
const STARTUP: &[&str] = &[
    ".profile", ".bashrc", ".bashrc.d", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".oh-my-zsh", ".cshrc", ".tcshrc", ".kshrc",
    ".config/fish", ".config/nushell", ".config/zsh", ".config/direnv", ".local/share/direnv", ".config/mise",
    ".xinitrc", ".xprofile", ".xsession", ".xsessionrc", ".pam_environment", ".config/autostart",
    ".config/environment.d", ".config/systemd", ".local/share/systemd", ".local/share/applications",
    "bin", ".local/bin", ".local/lib", ".local/share/mise", ".local/share/pipx", ".local/share/uv", ".cargo/bin",
    ".cargo/config.toml", ".cargo/env", "go/bin", ".bun/bin", ".deno/bin", ".npm-global", ".nvm", ".pyenv", ".asdf",
    ".gitconfig", ".config/git", ".vimrc", ".vim", ".config/nvim", ".emacs", ".emacs.d", ".tmux.conf",
    ".config/Code/User/settings.json", ".vscode/extensions", ".claude", ".codex", ".cursor", ".gemini",
    "/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin", "/etc/profile", "/etc/profile.d", "/etc/bash.bashrc",
    "/etc/systemd", "/etc/cron.d", "/etc/crontab", "/var/spool/cron", "/etc/sudoers.d", "/etc/ld.so.preload",
];
const SYSTEM_CREDENTIALS: &[&str] = &["/etc/shadow", "/etc/ssh", "/etc/ssl/private"];
/// Where sealcask's places are by default, whatever this launch's variables say.
const OWN: &[&str] = &[".config/sealcask", ".local/share/sealcask", ".local/state/sealcask", ".cache/sealcask"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Credentials,
    Own,
    Binary,
    ClientConfig,
    Startup,
}

impl Kind {
    fn description(self) -> &'static str {
        match self {
            Self::Credentials => "where credentials are kept",
            Self::Own => "where sealcask keeps its own files",
            Self::Binary => "the sealcask binary",
            Self::ClientConfig => "an MCP client's config, which holds other servers' tokens",
            Self::Startup => "from where your shell or your tools run code",
        }
    }

    fn may_be_read(self) -> bool {
        matches!(self, Self::Binary | Self::Startup)
    }
}

/// A path counts even if nothing is there yet.
#[derive(Clone, Debug, Default)]
pub struct SensitivePaths(Vec<(Kind, HostPath)>);

impl SensitivePaths {
    /// `~` is both `HOME` and the home in the user database.
    pub fn of_this_user(places: &Places) -> Self {
        let from_variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let homes: BTreeSet<PathBuf> = from_variable("HOME").into_iter().chain(sealcask_jail::passwd_home()).collect();
        let moved_config = from_variable("XDG_CONFIG_HOME");
        let mut paths = Vec::new();
        for (kind, list) in [(Kind::Credentials, CREDENTIALS), (Kind::Own, OWN), (Kind::Startup, STARTUP)] {
            for relative in list {
                let moved = moved_config.as_ref().zip(relative.strip_prefix(".config/"));
                paths.extend(homes.iter().map(|home| (kind, home.join(relative))));
                paths.extend(moved.map(|(config, rest)| (kind, config.join(rest))));
            }
        }
        for (client, home) in CLIENTS.iter().flat_map(|client| homes.iter().map(move |home| (client, home))) {
            for pattern in client.user_paths(home, &|name| std::env::var_os(name)) {
                let fixed: PathBuf =
                    pattern.iter().take_while(|part| !part.as_encoded_bytes().starts_with(b"*")).collect();
                // Any folder of `.config` may be an editor's, and what matters in there goes by its name.
                if !fixed.ends_with(".config") && Some(&fixed) != moved_config.as_ref() {
                    paths.push((if fixed == pattern { Kind::ClientConfig } else { Kind::Startup }, fixed));
                }
            }
        }
        paths.extend(SYSTEM_CREDENTIALS.iter().map(|path| (Kind::Credentials, path.into())));
        let own = places.all().into_iter().chain(Path::new(Places::SYSTEM_POLICY).parent());
        paths.extend(own.map(|path| (Kind::Own, path.to_owned())));
        // The name that we were started by may be a link to the binary.
        let started_as = std::env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
        paths.extend(std::env::current_exe().into_iter().chain(started_as).map(|path| (Kind::Binary, path)));
        Self::of(paths)
    }

    pub(super) fn of(paths: Vec<(Kind, PathBuf)>) -> Self {
        Self(paths.into_iter().map(|(kind, path)| (kind, HostPath::resolve(&path))).collect())
    }

    pub fn check_read(&self, path: &Path) -> Result<()> {
        self.check(&HostPath::resolve(&std::path::absolute(path).cannot("find", path)?), false)
    }

    pub fn check_write(&self, path: &Path) -> Result<()> {
        self.check(&HostPath::resolve(&std::path::absolute(path).cannot("find", path)?), true)
    }

    pub(super) fn check(&self, grant: &HostPath, writable: bool) -> Result<()> {
        let found = self.0.iter().filter(|(kind, _)| writable || !kind.may_be_read()).find_map(|(kind, sensitive)| {
            let relation = if sensitive.real == grant.real {
                "is"
            } else if grant.real.starts_with(&sensitive.real) || grant.spelling.starts_with(&sensitive.spelling) {
                "lies inside"
            } else if sensitive.real.starts_with(&grant.real) {
                "holds"
            } else if writable && sensitive.links.iter().any(|link| link.starts_with(&grant.real)) {
                "holds a link on the way to"
            } else {
                return None;
            };
            Some((kind, sensitive, relation))
        });
        let Some((kind, sensitive, relation)) = found else { return Ok(()) };
        let (flag, path) = (if writable { "--write" } else { "--read" }, grant.spelling.display());
        let narrower = match relation {
            _ if kind.may_be_read() => "grant a narrower path, or only `--read` on this one".to_owned(),
            "is" | "lies inside" => "grant a narrower path elsewhere, or one file with `--secret NAME=FILE`".to_owned(),
            _ => format!(
                "grant a narrower path, such as `{flag} {}`",
                shell::word(grant.spelling.join("project").display())
            ),
        };
        Err(Error::refused(format!("the grant `{flag} {path}` is refused"))
            .with("cause", format!("it {relation} {}, {}", sensitive.spelling.display(), kind.description()))
            .help(narrower)
            .help("if the server really needs it, add `--allow-sensitive`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn a_sensitive_path_is_recognised_behind_links_and_before_it_exists() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        for path in ["home/.cursor", "vault/ssh", "dotfiles"] {
            std::fs::create_dir_all(at(path)).unwrap();
        }
        symlink(at("vault/ssh"), at("home/.ssh")).unwrap();
        symlink(at("dotfiles/mcp.json"), at("home/.cursor/mcp.json")).unwrap();
        let paths = SensitivePaths::of(vec![
            (Kind::Credentials, at("home/.ssh")),
            (Kind::Credentials, at("home/.aws")),
            (Kind::Startup, at("home/.cursor/mcp.json")),
        ]);
        for refused in ["home", "home/.ssh/id", "vault", "home/.aws/config", "dotfiles/../vault/ssh"] {
            assert!(paths.check_read(&at(refused)).is_err(), "{refused}");
        }
        for read_only in ["dotfiles", "home/.cursor"] {
            assert!(paths.check_read(&at(read_only)).is_ok() && paths.check_write(&at(read_only)).is_err());
        }
        assert!(paths.check_write(&at("home/.ssh-notes")).is_ok());
    }
}
