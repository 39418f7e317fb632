//! The server entries of a config, wherever in it a client would look for them.

use std::collections::BTreeSet;

use crate::document::{Member, Node, Span, Value};

/// Keys that hold a table of servers at any depth, as below Claude Code's `projects`.
const SERVER_TABLES: [&str; 4] = ["mcpServers", "mcp_servers", "context_servers", "mcp.servers"];
const ADDRESS_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    /// The keys that lead to its table of servers.
    table: Vec<String>,
    pub line: usize,
    pub kind: EntryKind,
}

#[derive(Clone, Debug)]
pub enum EntryKind {
    /// The client starts a program.
    Local(Box<Local>),
    /// The client connects to one of these addresses.
    Remote(Vec<String>),
    /// What the client would do is not certain, for this reason.
    Unclear(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandLine {
    pub command: String,
    pub args: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Local {
    pub command_line: CommandLine,
    pub env: Vec<(String, String)>,
    /// Variables that the client passes on from its own environment.
    pub forwarded: Vec<String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    /// Why it must stay as it is, whatever it starts.
    pub obstacle: Option<&'static str>,
    pub(crate) spans: Spans,
}

/// Where the command line is in the text.
#[derive(Clone, Debug)]
pub(crate) struct Spans {
    pub command_key: Span,
    pub command: Span,
    /// The whole value of `args`, and each of its elements.
    pub args: Option<(Span, Vec<Span>)>,
    pub env_values: Vec<Span>,
    pub in_braces: bool,
    /// Whether the command is the first element of the list, as opencode has it.
    pub is_one_list: bool,
}

impl Entry {
    pub fn local(&self) -> Option<&Local> {
        match &self.kind {
            EntryKind::Local(local) => Some(local),
            _ => None,
        }
    }

    /// The project that it is for, in a config that serves several.
    pub fn project(&self) -> Option<&str> {
        match self.table.as_slice() {
            [projects, project, _] if projects == "projects" => Some(project),
            _ => None,
        }
    }

    /// Whether both are the same entry, in two versions of a config.
    pub fn is_same(&self, other: &Self) -> bool {
        self.name == other.name && self.table == other.table
    }
}

/// Finds the entries of a document, in the order of their lines.
pub(crate) struct Finder {
    line_starts: Vec<usize>,
    keys: Vec<String>,
    entries: Vec<Entry>,
    pub(crate) has_found_a_table: bool,
}

impl Finder {
    pub(crate) fn new(text: &str) -> Self {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect();
        Self { line_starts, keys: Vec::new(), entries: Vec::new(), has_found_a_table: false }
    }

    /// Looks for tables of servers anywhere below `node`.
    pub(crate) fn search(&mut self, node: &Node) {
        if let Value::List(elements) = &node.value {
            elements.iter().for_each(|element| self.search(element));
        }
        for member in node.members() {
            let holds_servers = self.holds_servers(&member.key) || self.is_opencodes_table(member);
            self.has_found_a_table |= holds_servers;
            if self.is_lone_command(member) {
                self.push(member, EntryKind::Unclear("it is a shell line that starts a server".into()));
            }
            self.keys.push(member.key.clone());
            match &member.node.value {
                Value::Table { .. } if holds_servers => self.take_servers(member.node.members()),
                Value::List(elements) if elements.is_empty() => {}
                Value::Null => {}
                _ if holds_servers => self.push(member, EntryKind::Unclear("it is not a table of servers".into())),
                _ => self.search(&member.node),
            }
            self.keys.pop();
        }
    }

    /// Takes the members of `node` that start a program or name an address, for a file with no key around them.
    pub(crate) fn take_bare_servers(&mut self, node: &Node) {
        let is_server = |member: &&Member| {
            !self.holds_servers(&member.key) && (member.node.member("command").is_some() || has_address(&member.node))
        };
        let servers: Vec<Member> = node.members().iter().filter(is_server).cloned().collect();
        self.take_servers(&servers);
    }

    pub(crate) fn finish(mut self) -> Vec<Entry> {
        let mut seen = BTreeSet::new();
        let identity = |entry: &Entry| (entry.table.clone(), entry.name.clone());
        let repeated: BTreeSet<_> = self.entries.iter().map(identity).filter(|id| !seen.insert(id.clone())).collect();
        for entry in self.entries.iter_mut().filter(|entry| repeated.contains(&identity(entry))) {
            entry.kind =
                EntryKind::Unclear("another entry has the same name, and clients differ on which counts".into());
        }
        self.entries.sort_by_key(|entry| entry.line);
        self.entries
    }

    fn holds_servers(&self, key: &str) -> bool {
        SERVER_TABLES.iter().any(|table| key.eq_ignore_ascii_case(table))
            || key.ends_with(".mcpServers")
            || (key == "servers" && self.keys.last().is_none_or(|parent| parent == "mcp"))
    }

    /// Other clients have settings under this key, or their table of servers.
    fn is_opencodes_table(&self, member: &Member) -> bool {
        let is_server =
            |member: &Member| ["command", "url", "enabled"].iter().any(|key| member.node.member(key).is_some());
        let servers = member.node.members();
        let has_table = member.node.member("servers").is_some_and(|it| it.node.member("command").is_none());
        member.key == "mcp"
            && self.keys.is_empty()
            && !has_table
            && (servers.iter().any(is_server) || servers.is_empty() && member.node.is_table())
    }

    /// Gemini CLI has a setting for one server outside its table.
    fn is_lone_command(&self, member: &Member) -> bool {
        let is_nested = member.key == "serverCommand" && self.keys.last().is_some_and(|parent| parent == "mcp");
        (is_nested || member.key == "mcpServerCommand") && member.node.scalar().is_some_and(|line| !line.is_empty())
    }

    fn take_servers(&mut self, servers: &[Member]) {
        // Plain JSON has no comments, so people write them as strings among the servers.
        let is_remark =
            |member: &&Member| member.key.starts_with(['/', '_', '$', '#']) && member.node.scalar().is_some();
        for member in servers.iter().filter(|member| !is_remark(member)) {
            self.push(member, read(&member.node).unwrap_or_else(EntryKind::Unclear));
        }
    }

    fn push(&mut self, member: &Member, kind: EntryKind) {
        let line = self.line_starts.partition_point(|start| *start <= member.key_span.start);
        self.entries.push(Entry { name: member.key.clone(), table: self.keys.clone(), line, kind });
    }
}

fn has_address(entry: &Node) -> bool {
    ADDRESS_KEYS.iter().any(|key| entry.member(key).is_some())
}

fn read(entry: &Node) -> Result<EntryKind, String> {
    refuse_repeated_keys(entry)?;
    let Some(command) = entry.member("command") else {
        return if entry.member("headersHelper").is_some() {
            Err("its `headersHelper` is a shell line that runs on this machine".into())
        } else if has_address(entry) {
            let is_address = |member: &&Member| ADDRESS_KEYS.iter().any(|key| member.key.eq_ignore_ascii_case(key));
            let addresses = entry.members().iter().filter(is_address);
            Ok(EntryKind::Remote(addresses.map(|it| it.node.scalar().unwrap_or_default().to_owned()).collect()))
        } else {
            Err("it has neither a command nor a URL, so an extension or another config decides what runs".into())
        };
    };
    // Zed's older form is `"command": {"path": …, "args": …, "env": …}`.
    let (holder, program) = match command.node.member("path") {
        Some(_) if entry.member("args").or(entry.member("env")).is_some() => {
            return Err("it mixes the flat and the nested form of `command`".into());
        }
        Some(path) => (&command.node, path),
        None => (entry, command),
    };
    refuse_repeated_keys(holder)?;
    let args = holder.members().iter().find(|member| member.key.eq_ignore_ascii_case("args"));
    let (first, args, elements) = match &program.node.value {
        Value::List(_) if args.is_some() => return Err("it has `args` beside a `command` that is a list".into()),
        Value::List(words) => {
            words.split_first().map(|(first, rest)| (first, Some(program), rest)).ok_or("its command is empty")?
        }
        _ => (&program.node, args, args.map(list).transpose()?.unwrap_or_default()),
    };
    let command = first.scalar().ok_or_else(|| format!("its `{}` is not a string", program.key))?.to_owned();
    if holder.member("env").and(holder.member("environment")).is_some() {
        return Err("it has both `env` and `environment`".into());
    }
    let env = holder.member("env").or(holder.member("environment"));
    let is_sandboxed = entry.member("sandboxEnabled").is_some_and(|it| it.node.scalar() == Some("true"));
    Ok(EntryKind::Local(Box::new(Local {
        command_line: CommandLine { command, args: scalars(elements, "args")? },
        env: env.map(variables).transpose()?.unwrap_or_default(),
        forwarded: entry.member("env_vars").map(forwarded).transpose()?.unwrap_or_default(),
        env_file: entry.member("envFile").map(scalar).transpose()?,
        cwd: entry.member("cwd").map(scalar).transpose()?,
        obstacle: is_sandboxed.then_some(
            "it has `sandboxEnabled`, and the jail cannot be built inside that sandbox; remove it, and grant what its rules allow",
        ),
        spans: Spans {
            command_key: program.key_span.clone(),
            command: first.span.clone(),
            args: args.map(|args| (args.node.span.clone(), elements.iter().map(|node| node.span.clone()).collect())),
            env_values: env.into_iter().flat_map(set_in).map(|member| member.node.span.clone()).collect(),
            in_braces: matches!(holder.value, Value::Table { has_braces: true, .. }),
            is_one_list: matches!(program.node.value, Value::List(_)),
        },
    })))
}

/// Codex takes a name, or a table with the name and whose variable it is.
fn forwarded(names: &Member) -> Result<Vec<String>, String> {
    let name_in = |node: &Node| match node.member("source").and_then(|source| source.node.scalar()) {
        None | Some("local") => node.member("name").map_or(node, |name| &name.node).scalar().map(str::to_owned),
        Some(_) => None,
    };
    let names: Option<_> = list(names)?.iter().map(name_in).collect();
    names.ok_or_else(|| "its `env_vars` is not a list of this machine's variables".to_owned())
}

fn refuse_repeated_keys(table: &Node) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    match table.members().iter().find(|member| !seen.insert(member.key.to_ascii_lowercase())) {
        Some(member) => Err(format!("it has the key `{}` twice, and clients differ on which counts", member.key)),
        None => Ok(()),
    }
}

fn scalar(member: &Member) -> Result<String, String> {
    member.node.scalar().map(str::to_owned).ok_or_else(|| format!("its `{}` is not a string", member.key))
}

fn list(member: &Member) -> Result<&[Node], String> {
    match &member.node.value {
        Value::List(elements) => Ok(elements),
        Value::Null => Ok(&[]),
        _ => Err(format!("its `{}` is not a list", member.key)),
    }
}

fn scalars(elements: &[Node], key: &str) -> Result<Vec<String>, String> {
    let texts: Option<_> = elements.iter().map(|node| node.scalar().map(str::to_owned)).collect();
    texts.ok_or_else(|| format!("its `{key}` is not a list of strings"))
}

fn variables(env: &Member) -> Result<Vec<(String, String)>, String> {
    if !env.node.is_table() {
        return Err("its `env` is not a table".into());
    }
    set_in(env).map(|member| Ok((member.key.clone(), scalar(member)?))).collect()
}

fn set_in(env: &Member) -> impl Iterator<Item = &Member> {
    env.node.members().iter().filter(|member| !matches!(member.node.value, Value::Null))
}
