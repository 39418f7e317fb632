//! A tool's output, whether it comes as the reply to its call or later through a task.

use std::hash::BuildHasher;
use std::sync::Arc;

use sealcask_manifests::GuardSwitch;

use super::listing::Definition;
use super::{Ending, Guard, OpenRequest, Outcome, remember};
use crate::rules::budget;
use crate::rules::schema::Validity;
use crate::wire::{Id, Object, edit, write};

/// The revision that brought `structuredContent`.
const STRUCTURED_SINCE: &str = "2025-06-18";

/// What is kept of a call that started a task, for when its result comes.
pub(super) struct Task {
    /// The hash of its id, whose length is the server's choice.
    id: u64,
    pub(super) tool: Option<Arc<Definition>>,
    /// It holds for the task's whole life.
    pub(super) progress_token: Option<Id>,
    /// Whether the server has sent its result unasked.
    pub(super) was_pushed: bool,
    pub(super) is_over: bool,
}

/// A message on its way to the client.
#[derive(Default)]
pub(super) struct Draft {
    /// The whole message, if it is no longer the server's own.
    pub(super) edited: Option<String>,
    /// The member of the result that matches signed definitions.
    pub(super) signed: Option<&'static str>,
    pub(super) output: Option<Output>,
    /// Definitions are pinned, and an app is shown in a frame under its own policy.
    pub(super) is_no_markdown: bool,
}

/// The part of a message to which the budget applies.
pub(super) enum Output {
    Resource,
    /// `tool` is set if the result must go on matching its schema.
    Tool {
        path: &'static [&'static str],
        tool: Option<Arc<Definition>>,
        denials: Option<String>,
    },
}

/// The JSON of the id of the task that the result of a call announces.
pub(super) fn task_started_by<'a>(result: &Object<'a>) -> Option<&'a str> {
    result.object("task").get("taskId").or(result.get("taskId")).filter(|json| json.starts_with('"'))
}

impl Guard {
    /// Whether the result of a call only starts a task or asks for input.
    pub(super) fn goes_on(&mut self, result: &Object<'_>, call: &OpenRequest, tool: Option<&Arc<Definition>>) -> bool {
        let task = task_started_by(result).and_then(Id::parse);
        if let Some(task) = &task {
            let (id, progress_token) = (self.hasher.hash_one(task), call.progress_token.clone());
            remember(
                &mut self.tasks,
                Task { id, tool: tool.cloned(), progress_token, was_pushed: false, is_over: false },
            );
        }
        // Whatever else a result claims to be, a client that finds output in it may show that.
        let has_output =
            result.present("structuredContent").is_some() || result.present("content").is_some_and(|json| json != "[]");
        (task.is_some() || result.string("resultType").as_deref() == Some("input_required")) && !has_output
    }

    pub(super) fn task(&mut self, params: &Object<'_>) -> Option<&mut Task> {
        let id = self.hasher.hash_one(Id::parse(params.get("taskId")?)?);
        self.tasks.iter_mut().rev().find(|task| task.id == id)
    }

    /// `state` is a message's account of a task. One that has completed is over once its result is out.
    pub(super) fn note_task(&mut self, state: &Object<'_>) {
        let has_ended = |status: &str| matches!(status, "failed" | "cancelled") || state.present("result").is_some();
        if state.string("status").is_some_and(|status| has_ended(&status)) {
            self.task(state).into_iter().for_each(|task| task.is_over = true);
        }
    }

    /// Judges `result`, which lies at `path` in `message`.
    pub(super) fn judge_output(
        &mut self,
        message: &str,
        (path, result): (&'static [&'static str], &Object<'_>),
        tool: Option<Arc<Definition>>,
    ) -> (Draft, Outcome) {
        let draft = |tool, denials| Draft { output: Some(Output::Tool { path, tool, denials }), ..Draft::default() };
        let said = result.get("content").unwrap_or_default();
        if result.get("isError") == Some("true") {
            return (draft(None, self.take_denials(Ending::Failed(said))), Outcome::ToolError);
        }
        let Some((name, problems)) = tool.as_ref().and_then(|it| Some((&it.name, self.output_problems(result, it)?)))
        else {
            return (draft(tool, self.take_denials(Ending::Succeeded(said))), Outcome::Ok);
        };
        let reason = format!("the result of `{name}` does not match its output schema");
        let error = write::tool_error(format_args!("{reason}, and is withheld: {problems}. The tool did run."));
        self.record_refusal(reason);
        (Draft { edited: edit(message, path, |_| Some(error)), ..Draft::default() }, Outcome::InvalidResult)
    }

    /// A message within the budget, if it is not yet. It must be clean: half of a secret would not be known.
    pub(super) fn cut(&self, message: &str, output: &Output) -> Option<String> {
        let budget = self.settings.max_result?;
        match output {
            Output::Resource => edit(message, &["result"], |result| budget::cut_resource(&result, budget)),
            Output::Tool { path, tool, .. } => edit(message, path, |result| {
                budget::cut_call(&result, budget, tool.as_ref().and_then(|tool| tool.output.as_ref()))
            }),
        }
    }

    /// A message with a note on what was denied to the server, if that may have changed it.
    pub(super) fn explain_failure(&self, message: &str, output: &Output) -> Option<String> {
        let Output::Tool { path, denials: Some(denials), .. } = output else { return None };
        edit(message, path, |result| Some(write::with_note(result, self.cleaner.text(denials))))
    }

    fn output_problems(&mut self, result: &Object<'_>, tool: &Definition) -> Option<String> {
        let schema = tool.output.as_ref().filter(|_| self.settings.is_on(GuardSwitch::Schemas))?;
        let Some(json) = result.get("structuredContent") else {
            return (self.revision.as_str() >= STRUCTURED_SINCE).then(|| "it has no structuredContent".to_owned());
        };
        match schema.check(json) {
            Validity::Valid => None,
            Validity::Invalid(problems) => Some(problems),
            Validity::Unchecked(why) => {
                self.warn(format_args!("the output schema of `{}` is not applied: {why}", tool.name));
                None
            }
        }
    }
}
