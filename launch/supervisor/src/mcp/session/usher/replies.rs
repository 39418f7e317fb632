//! A reply on its way to the client, with a word on each path that was out of the server's reach or is out of the host's.

use std::path::Path;
use std::time::{Instant, SystemTime};

use sealcask_access::{Place, Right};
use sealcask_guard::wire::{Body, Id, Line, Message, Object, edit, protocol, write};
use sealcask_manifests::layout::{APP, HOME};

use super::standing::REPLAY_ID;
use super::{Running, Usher};
use crate::launch::{Lack, explain_missing_program};
use crate::mcp::questions::Call;
use crate::mcp::session::running::Private;

/// Only lines that hold one of these are parsed, unless a call is being followed.
const SIGNS: [&str; 6] = [protocol::LIST_ROOTS, REPLAY_ID, "/tmp/", HOME, READ_ONLY, NOT_FOUND];
/// How runtimes put `EROFS`, with a capital or without.
const READ_ONLY: &str = "ead-only file system";
const NOT_FOUND: &str = ": command not found";
const MAX_SEARCHED_BYTES: usize = 16 << 10;
const MAX_SEARCHED_PATHS: usize = 16;

pub(super) struct Open {
    /// As the server has it.
    pub(super) id: Id,
    pub(super) is_tool: bool,
    /// Kept if the user may be asked about it.
    pub(super) call: Option<Call>,
    pub(super) lacks: Vec<Lack>,
    /// Whether a task kept the server from being started with its new grants.
    pub(super) is_outdated: bool,
    /// The destinations that the user was asked about meanwhile.
    pub(super) passed_over: Vec<Right>,
    pub(super) reply_to: ReplyTo,
    /// When the home had last changed as the call began, if the server works there.
    pub(super) home_changed_at: Option<SystemTime>,
}

/// Without a handshake, a question ends the client's request, and its answer comes in another.
pub(super) enum ReplyTo {
    Itself,
    Nobody { until: Instant, reply: Option<String> },
    Repeat(Id),
}

impl Usher {
    /// `lines` of the server as the client is to get them, and our own.
    pub(in crate::mcp::session) fn pass_on(&mut self, mut lines: String, server: Option<&mut Running>) -> String {
        if let Some(server) = server {
            while let Some(message) = self.pages.next_message(server) {
                self.send(&message);
            }
            let is_followed = |open: &Open| {
                !open.lacks.is_empty()
                    || !matches!(open.reply_to, ReplyTo::Itself)
                    || open.home_changed_at != server.working_home_changed_at()
            };
            let has_sign = |sign: &&str| memchr::memmem::find(lines.as_bytes(), sign.as_bytes()).is_some();
            if !lines.is_empty() && (self.open.iter().any(is_followed) || SIGNS.iter().any(has_sign)) {
                lines = lines.lines().filter_map(|line| self.take_line(line, server)).map(|line| line + "\n").collect();
            }
            self.open.retain(|open| match open.reply_to {
                ReplyTo::Nobody { until, .. } if until > Instant::now() => true,
                _ => server.guard().is_pending(&open.id),
            });
        }
        lines + &std::mem::take(&mut self.to_client)
    }

    /// The client has repeated a call that the server still has, or has answered meanwhile. Tells whether it has.
    pub(super) fn resume(&mut self, parked: &Id, repeat: &Id) -> bool {
        let Some(index) = self.open.iter().position(|open| open.id == *parked) else { return false };
        let before = std::mem::replace(&mut self.open[index].reply_to, ReplyTo::Repeat(repeat.clone()));
        if let ReplyTo::Nobody { reply: Some(reply), .. } = before {
            self.open.remove(index);
            self.send(&under(repeat, &reply));
        }
        true
    }

    fn take_line(&mut self, text: &str, server: &mut Running) -> Option<String> {
        let line = Line::new(text.as_bytes());
        let Some(batch) = line.batch() else { return self.take_message(text, server) };
        let kept: Vec<String> = batch.iter().filter_map(|text| self.take_message(text, server)).collect();
        (!kept.is_empty()).then(|| write::array(&kept))
    }

    fn take_message(&mut self, text: &str, server: &mut Running) -> Option<String> {
        let id = match Message::parse(text).map(|message| message.body) {
            Ok(Body::Request { id, method, .. }) if method == protocol::LIST_ROOTS => {
                return (!self.roots.takes_request(&id, server)).then(|| text.to_owned());
            }
            Ok(Body::Result { id, .. } | Body::Error { id: Some(id), .. }) => id,
            _ => return Some(text.to_owned()),
        };
        let Some(open) = self.open.iter_mut().find(|open| open.id == id) else {
            return (!id.as_json()[1..].starts_with(REPLAY_ID)).then(|| text.to_owned());
        };
        let reply = open.with_notes(text, server).unwrap_or_else(|| text.to_owned());
        match &mut open.reply_to {
            ReplyTo::Itself => Some(reply),
            ReplyTo::Repeat(id) => Some(under(id, &reply)),
            ReplyTo::Nobody { reply: kept, .. } => {
                *kept = Some(reply);
                None
            }
        }
    }
}

impl Open {
    fn with_notes(&self, reply: &str, server: &mut Running) -> Option<String> {
        let mut notes = Vec::new();
        let is_blamed = |path: &Path| {
            let has_failed = |reply: Object<'_>| {
                reply.get("error").is_some() || reply.object("result").get("isError") == Some("true")
            };
            reply.contains(&*path.to_string_lossy()) && Object::parse(reply).is_some_and(has_failed)
        };
        for Lack { right, problem, .. } in self.lacks.iter().filter(|lack| !lack.is_guess || is_blamed(&lack.path)) {
            notes.extend(problem.iter().map(|problem| server.out_of_reach(problem, Some(right.clone()), true)));
        }
        if self.is_outdated && !notes.is_empty() {
            notes.push("new grants reach the server once its tasks have ended".to_owned());
        }
        let mut is_lost = false;
        for Lack { path, .. } in self.lacks.iter().filter(|lack| server.private(&lack.path).is_some()) {
            notes.push(format!("what the server wrote to {} has not reached the host", path.display()));
            is_lost = true;
        }
        let stray = self.home_changed_at.and_then(|then| server.made_in_working_home(then)).filter(|_| !is_lost);
        notes.extend(stray.map(|path| {
            let place = path.display();
            format!("the server made {place} in its own home, where it works; with `--project write` it works in the project")
        }));
        let problems = write_to_own_code(reply).into_iter().chain(missing_command(reply, server));
        notes.extend(problems.map(|problem| server.out_of_reach(&problem, None, false)));
        let with_remark = edit(reply, &["error"], |error| {
            Some(write::with_remark(error, Some(notes.join("; ")).filter(|it| !it.is_empty())?))
        });
        with_remark.or_else(|| {
            edit(reply, &["result"], |result| {
                let content = result.present("content").filter(|_| self.is_tool)?;
                notes.extend(private_files(content, server).filter(|_| !is_lost));
                let result = result.with_any("isError", is_lost.then_some("true"));
                (!notes.is_empty()).then(|| write::with_note(result, server.cleaner().text(&notes.join("; "))))
            })
        })
    }
}

/// Those at the start of `json`, each as a path.
fn words(json: &str) -> impl Iterator<Item = &Path> {
    let start = &json[..json.floor_char_boundary(MAX_SEARCHED_BYTES)];
    let words = start.split(|character: char| character.is_whitespace() || "\"'`\\,;()<>[]=".contains(character));
    words.map(|word| Path::new(word.trim_start_matches("file://").trim_end_matches(['.', ':'])))
}

/// The kernel refuses this by itself, so only the server's own complaint tells of it.
fn write_to_own_code(reply: &str) -> Option<String> {
    let path = reply.contains(READ_ONLY).then(|| words(reply).find(|path| path.starts_with(APP)))??;
    Some(format!(
        "the server tried to write {:.200}, beside its own code, which cannot change; if it has a setting for that place, \
         give it one in {HOME} with `--env`, or else seal it with `--writable`",
        path.to_string_lossy()
    ))
}

/// A shell looks along `PATH` and starts nothing, so here too only its complaint tells.
fn missing_command(reply: &str, server: &Running) -> Option<String> {
    let (before, manifest) = (reply.split_once(NOT_FOUND)?.0, server.plan()?.trusted.manifest());
    let name =
        before.rsplit_once(": ").map(|(_, name)| name).filter(|name| name.len() <= 64 && manifest.has_shell())?;
    Some(explain_missing_program(name, manifest.name.as_str()))
}

/// A word on the first file that `content` names and that the client would not find.
fn private_files(content: &str, server: &Running) -> Option<String> {
    let plan = server.plan()?;
    let mut paths = words(content)
        .filter(|path| path.starts_with(&plan.jail.tmp) || path.starts_with(HOME))
        .take(MAX_SEARCHED_PATHS);
    let (path, private) = paths.find_map(|path| Some((path.display(), server.private(path)?)))?;
    Some(match private {
        Private::InHome(on_host) => format!("the server's {path} is {} on the host", on_host.display()),
        Private::Temporary => {
            let whole =
                Place::of("/tmp".as_ref()).ok().map(Right::Write).filter(|right| plan.check_right(right).is_ok());
            let whole = whole.map(|right| format!("; or {}", plan.advice(&right))).unwrap_or_default();
            format!(
                "{path} is in the server's private temporary folder, where the host cannot open it; to get such files, \
                 put `--write FOLDER --env TMPDIR=FOLDER` in the server's entry{whole}"
            )
        }
    })
}

fn under(id: &Id, reply: &str) -> String {
    Object::parse(reply).unwrap_or_default().with("id", id.as_json()).to_string()
}
