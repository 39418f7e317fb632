use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn parse(line: &str) -> Result<PackageLaunch, Reason> {
    let mut words = shlex::split(line).unwrap();
    PackageLaunch::parse(&CommandLine { command: words.remove(0), args: words })
}

/// The launch as `source|bin|with|runtime|args`.
fn summary(line: &str) -> String {
    let PackageLaunch { source, bin, with, runtime, args, .. } =
        parse(line).unwrap_or_else(|why| panic!("{line}: {why}"));
    format!(
        "{source}|{}|{}|{}|{}",
        bin.unwrap_or_default(),
        with.join(" "),
        runtime.unwrap_or_default(),
        args.join(" ")
    )
}

#[test]
fn each_launcher_is_read_by_its_own_grammar() {
    for (line, expected) in [
        ("npx -y @s/a@1.2.3 x", "npm:@s/a@1.2.3||||x"),
        ("npx -p a -p b bin", "npm:a|bin|b||"),
        ("npx --package=a --package @s/b@2 -- b -y", "npm:@s/b@2|b|a||-y"),
        ("npx a@latest -p 80", "npm:a||||-p 80"),
        ("npx --loglevel error a -- b", "npm:a||||-- b"),
        ("npm exec --yes -- a --port 80", "npm:a||||--port 80"),
        ("npm --silent x a one -y -- -p 80", "npm:a||||one -p 80"),
        ("bunx --bun a@^2 x", "npm:a@^2||||x"),
        ("bun x -p a bin", "npm:a|bin|||"),
        ("pnpm --package=a dlx -s bin x", "npm:a|bin|||x"),
        ("pnpx a", "npm:a||||"),
        ("yarn dlx -q -p a bin", "npm:a|bin|||"),
        ("uvx -p 3.12 --from 'a[x]' --with 'mcp<2' bin", "pypi:a[x]|bin|mcp<2|python@3.12|"),
        ("uvx a@1.2 -p 80", "pypi:a==1.2||||-p 80"),
        ("uvx --python '>=3.10,<3.14' a", "pypi:a||||"),
        ("uvx --python '>=3.10,<3.12' a", "pypi:a|||python@3.11|"),
        ("uvx -p3.11 'a[x]@latest'", "pypi:a[x]|||python@3.11|"),
        ("uvx --with 'b[x,y]>=1,<2, c' a", "pypi:a||b[x,y]>=1,<2 c||"),
        ("uv -q tool run --python=python3.13 'a>=2' x", "pypi:a>=2|||python@3.13|x"),
        ("uv run --no-project --with b --with a==1 a x", "pypi:a==1||b||x"),
        ("npx github:owner/repo#v1 x", "git:github:owner/repo#v1|||node|x"),
        ("npx -y https://a.test/a.tgz", "archive:https://a.test/a.tgz|||node|"),
        ("uvx --from git+https://a.test/a@v1 bin", "git:https://a.test/a@v1|bin||python|"),
        ("pipx run --spec a==1 bin --spec", "pypi:a==1|bin|||--spec"),
    ] {
        assert_eq!(summary(line), expected, "{line}");
    }
    assert_eq!(parse("uvx --exclude-newer 2026-01-01 a").unwrap().before, "2026-01-01".parse().ok());
    assert_eq!(parse("pnpm dlx --allow-build=b a").unwrap().build_scripts, ["b"]);
}

#[test]
fn wrappers_that_only_start_a_launcher_are_seen_through() {
    for line in [
        "cmd /c npx -y a 'x y'",
        "'C:\\Program Files\\nodejs\\NPX.CMD' -y a 'x y'",
        "/home/u/.nvm/versions/node/v22/bin/npx a 'x y'",
        "bash -lc \"npx -y a 'x y'\"",
        "/bin/sh -e -c 'exec npx a x\\ y'",
        "/usr/bin/env -i npx a 'x y'",
        "'npx -y a' 'x y'",
    ] {
        let launch = parse(line).unwrap_or_else(|why| panic!("{line}: {why}"));
        assert_eq!((launch.source.to_string(), launch.args), ("npm:a".into(), vec!["x y".into()]), "{line}");
    }
    let assignments = parse("env A=1 sh -c 'B=2 uvx a'").unwrap().assignments;
    assert_eq!(assignments, [("A".into(), "1".into()), ("B".into(), "2".into())]);
}

#[test]
fn what_is_not_understood_is_reported_without_its_values() {
    for (line, expected) in [
        ("npx --frobnicate=hunter2 a", "unknown flag `--frobnicate`"),
        ("npm exec a --port 80", "unknown flag `--port`"),
        ("npm exec -p a bin", "unknown flag `-p`"),
        ("uvx --frobnicate a", "unknown flag `--frobnicate`"),
        ("npx --userconfig https://u:hunter2@a.test a", "names a registry"),
        ("npx --yes=false a", "already installed"),
        ("npx -c 'a | b'", "line of shell"),
        ("npx -y", "nothing to run"),
        ("npx -p", "has no value"),
        ("npx a@npm:b", "not a package of a registry"),
        ("npx ./server", "not a package of a registry"),
        ("npx 'a@${VERSION}'", "not a package of a registry"),
        ("uvx -p pypy3 a", "version of CPython"),
        ("uvx --with a python -m a", "interpreter"),
        ("npm run start", "add path:"),
        ("docker run -i -e TOKEN=hunter2 image", "container image"),
        ("bash -c 'cd /a && npx a'", "needs a shell"),
        ("bash -c 'npx a \"$HOME\"'", "needs a shell"),
        ("bash -c 'npx a ~/notes'", "needs a shell"),
        ("bash start.sh", "runs a script"),
        ("cmd /c npx a %HOME%", "needs a shell"),
        ("sh -c 'sealcask run a'", "through a wrapper"),
    ] {
        let reason = parse(line).unwrap_err();
        assert!(reason.contains(expected) && !reason.contains("hunter2"), "{line}: {reason}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_follows_the_package_is_the_servers(
        launcher in prop::sample::select(vec!["npx -y a", "bunx a", "pnpm dlx a", "uvx a", "pipx run a", "npm x -- a"]),
        args in prop::collection::vec("-{0,2}[a-zé=$ ]{0,6}", 0..5),
    ) {
        let mut words = shlex::split(launcher).unwrap();
        let line = CommandLine { command: words.remove(0), args: [words, args.clone()].concat() };
        prop_assert_eq!(PackageLaunch::parse(&line).unwrap().args, args);
    }
}
