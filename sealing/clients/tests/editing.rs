//! Configs as people save them, read and rewritten.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sealcask_clients::{CommandLine, Config, EntryKind};
use sealcask_manifests::text::decode;

fn parse(file: &str, text: &str) -> Config {
    Config::parse(Path::new(file), text.as_bytes()).unwrap()
}

fn rewritten(file: &str, text: &str, args: &[&str]) -> String {
    let line = CommandLine { command: "s".into(), args: args.iter().map(|arg| arg.to_string()).collect() };
    String::from_utf8(parse(file, text).rewrite(&[(0, line)]).unwrap().to_bytes()).unwrap()
}

fn kinds(file: &str, text: &str) -> Vec<String> {
    let kind = |kind: &EntryKind| match kind {
        EntryKind::Local(local) => local.command_line.command.clone(),
        EntryKind::Remote(_) => "remote".to_owned(),
        EntryKind::Unclear(_) => "unclear".to_owned(),
    };
    parse(file, text)
        .entries()
        .iter()
        .map(|entry| format!("{}:{}:{}", entry.line, entry.name, kind(&entry.kind)))
        .collect()
}

#[test]
fn comments_and_the_servers_own_arguments_keep_their_bytes() {
    let before = "\u{feff}{\"servers\": {\"a\": {\r\n\t\"command\": \"npx\", // how\r\n\t\"args\": [\r\n\t\t\"-y\", // why\r\n\t\t\"a\",\r\n\t\t\"\\u00e9\\/\", 80,\r\n\t],\r\n},},}";
    let after = before.replace("npx", "s").replace("-y", "run").replace("\t\"a\"", "\t\"x\", \"--\"");
    assert_eq!(rewritten("a.json", before, &["run", "x", "--", "é/", "80"]), after);
    let shorter = rewritten("a.json", r#"{"servers":{"a":{"command":"s","args":["1" /*c*/, "2", "3"]}}}"#, &["x"]);
    assert_eq!(shorter, r#"{"servers":{"a":{"command":"s","args":[ /*c*/"x"]}}}"#);
}

#[test]
fn a_missing_or_empty_list_of_arguments_is_filled_in_the_files_own_spelling() {
    for (file, before, after) in [
        (
            "a.json",
            r#"{"servers":{"a":{"command":"npx a","args":[]}}}"#,
            r#"{"servers":{"a":{"command":"s","args":["x"]}}}"#,
        ),
        (
            "a.json",
            "{\"servers\":{\"a\":{\r\n  \"command\":\"npx a\" // c\r\n}}}",
            "{\"servers\":{\"a\":{\r\n  \"command\":\"s\",\r\n  \"args\": [\"x\"] // c\r\n}}}",
        ),
        ("a.toml", "[mcp_servers.a]\ncommand = 'npx a' # c", "[mcp_servers.a]\ncommand = \"s\" # c\nargs = [\"x\"]"),
        (
            "a.toml",
            "[mcp_servers]\r\n \"é\".command = 'npx a'\r\n",
            "[mcp_servers]\r\n \"é\".command = \"s\"\r\n \"é\".args = [\"x\"]\r\n",
        ),
        ("a.toml", "mcp_servers.a = { command = '''npx a''' }", "mcp_servers.a = { command = \"s\", args = [\"x\"] }"),
    ] {
        assert_eq!(rewritten(file, before, &["x"]), after);
    }
}

#[test]
fn no_table_of_servers_and_no_repeated_key_goes_unseen() {
    let text = r#"{
        "mcpServers": {"//": "a remark", "a": {"command": "one"}, "web": {"url": "u"}},
        "servers": {"b": {"url": "u", "Command": "two"}},
        "projects": {"/p": {"mcpServers": {"a": {"command": "three"}}}},
        "mcp": {"servers": {"c": {"command": "x", "comm\u0061nd": "y"}}},
        "context_servers": {"d": {"command": {"path": "four"}}, "e": {"source": "extension"}},
        "mcpServers": {"web": {"command": "five"}},
        "statusLine": {"command": "not a server"}
    }"#;
    assert_eq!(
        kinds("settings.json", text),
        ["2:a:one", "2:web:unclear", "3:b:two", "4:a:three", "5:c:unclear", "6:d:four", "6:e:unclear", "7:web:unclear"]
    );
    assert_eq!(kinds(".mcp.json", r#"{"a": {"command": "bare"}}"#), ["1:a:bare"]);
    assert_eq!(kinds("a.toml", "[[mcp_servers]]\ncommand = 'x'"), ["1:mcp_servers:unclear"]);
}

#[test]
fn an_unparsable_file_is_refused_with_its_line_and_none_of_its_text() {
    for (file, text, line, cause) in [
        ("a.json", "{\n\"a\": \"hunter2\"\n\"b\": 1}", 2, "comma"),
        ("a.json", "{\n“a”: \"hunter2\"}", 2, "typographic quotes"),
        ("a.json", "[\"hunter2\"]", 1, "not a JSON object"),
        ("a.json", "{\n// hunter2\u{2028}\"servers\": {}\n}", 2, "line break"),
        ("a.toml", "a = 1\na = 'hunter2'", 2, "duplicate key"),
    ] {
        let refusal = Config::parse(Path::new(file), text.as_bytes()).unwrap_err();
        let said = refusal.error.to_string();
        assert!(refusal.line == line && said.contains(cause) && !said.contains("hunter2"), "{text}: {said}");
    }
}

#[test]
fn the_masked_text_keeps_its_lines_and_no_secret() {
    let json = r#"{"key": "hunter2", /* hunter2
        */ "servers": {"a": {"command": "npx", "args": ["a", "--token", "hunter2"], "env": {"X": "hunter2"}}, // hunter2
        "b": {"command": "npx", "args": ["hunter2"]}}}"#;
    let toml =
        "[mcp_servers.a] # hunter2\ncommand = 'npx'\nargs = ['a', '--token', 'hunter2']\nenv.X = '''\nhunter2'''";
    for (file, text) in [("a.json", json), ("a.toml", toml)] {
        let masked = parse(file, text).masked_text(&[0]);
        assert!(!masked.contains("hunter2") && masked.contains("--token"), "{masked}");
        assert_eq!(masked.matches('\n').count(), text.matches('\n').count());
    }
}

/// One way to write a config: its entries as separate texts, and what goes around and between them.
#[derive(Clone, Debug)]
struct Sample {
    file: &'static str,
    around: [&'static str; 3],
    entries: Vec<String>,
}

fn words() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec("[ab]|[a\"'\\\\/#*,\\]é😀 \n\u{7f}]{0,4}", 0..6)
}

fn quote(word: &str) -> String {
    serde_json::to_string(word).unwrap().replace('\u{7f}', "\\u007f")
}

fn list(gaps: &'static [&'static str]) -> impl Strategy<Value = String> {
    let gap = || prop::sample::select(gaps);
    (words(), gap(), gap(), any::<bool>()).prop_map(|(words, before, after, trailing_comma)| {
        let elements: Vec<String> = words.iter().map(|word| format!("{before}{}{after}", quote(word))).collect();
        format!("[{}{}{after}]", elements.join(","), if trailing_comma && !words.is_empty() { "," } else { "" })
    })
}

fn json_sample() -> impl Strategy<Value = Sample> {
    const GAPS: &[&str] = &["", " ", "\n    ", "\r\n\t", " /* \"a\", ] */ ", " // , é\n"];
    let entry = (prop::option::of(list(GAPS)), prop::sample::select(GAPS));
    prop::collection::vec(entry, 1..4).prop_map(|entries| {
        let entry = |(index, (args, gap)): (usize, (Option<String>, &str))| {
            let args = args.map_or(String::new(), |args| format!("\"args\":{gap}{args},"));
            format!("\"é{index}\":{gap}{{{args}{gap}\"command\": \"npx\"{gap}, \"env\": {{\"A\": \"${{b}}\"}}}}")
        };
        let entries = entries.into_iter().enumerate().map(entry).collect();
        Sample { file: "a.json", around: ["// é\n{\"mcpServers\": {", ",", "}, \"z\": [1]}"], entries }
    })
}

fn toml_sample() -> impl Strategy<Value = Sample> {
    const GAPS: &[&str] = &["", " ", "\n  ", "\r\n", " # \"a\", ]\n"];
    prop::collection::vec((prop::option::of(list(GAPS)), any::<bool>()), 1..4).prop_map(|entries| {
        let entry = |(index, (args, is_inline)): (usize, (Option<String>, bool))| {
            let [before, after] = if is_inline { [", ", ""] } else { ["", "\n"] };
            let key = if is_inline { String::new() } else { format!("s{index}.") };
            let args = args.map_or(String::new(), |args| format!("{before}{key}args = {args}{after}"));
            match is_inline {
                true => format!("s{index} = {{ command = 'npx'{args} }}"),
                false => format!("{args}{key}command = \"npx\" # c"),
            }
        };
        let entries = entries.into_iter().enumerate().map(entry).collect();
        Sample { file: "a.toml", around: ["# é\n[mcp_servers]\n", "\n", "\n[z]\nargs = []"], entries }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_edit_changes_only_its_entry(
        sample in prop_oneof![json_sample(), toml_sample()],
        chosen in any::<prop::sample::Index>(),
        args in words(),
        mark in prop::sample::select(vec![&b""[..], b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]),
    ) {
        let Sample { file, around: [start, between, end], entries } = sample;
        let index = chosen.index(entries.len());
        let head: String = start.to_owned() + &entries[..index].iter().map(|entry| entry.clone() + between).collect::<String>();
        let tail: String = entries[index + 1..].iter().map(|entry| between.to_owned() + entry).collect::<String>() + end;
        let saved = format!("{head}{}{tail}", entries[index]);
        let config = Config::parse(Path::new(file), &decode(mark).unwrap().encode(&saved)).unwrap();

        let line = CommandLine { command: "/é/sealcask".into(), args };
        let edited = config.rewrite(&[(index, line.clone())]).unwrap();

        let after = decode(&edited.to_bytes()).unwrap();
        prop_assert!(after.text.starts_with(&head) && after.text.ends_with(&tail), "{}", after.text);
        prop_assert_eq!(edited.to_bytes(), decode(mark).unwrap().encode(&after.text));
        let (old, new) = (config.entries()[index].local().unwrap(), edited.entries()[index].local().unwrap());
        prop_assert_eq!((&new.command_line, &new.env), (&line, &old.env));
        if !line.args.is_empty() {
            for comment in ["/* \"a\", ] */", "// , é", "# \"a\", ]", "# c"] {
                prop_assert_eq!(after.text.matches(comment).count(), saved.matches(comment).count());
            }
        }
    }
}
