//! A tool's output, whether it comes as the reply to its call or later through a task.

use std::hash::BuildHasher;
use std::sync::Arc;

use sealcask_manifests::GuardSwitch;

use super::listing::Definition;
use super::{Guard, MAX_REMEMBERED, Outcome};
use crate::rules::budget;
use crate::rules::schema::Validity;
use crate::wire::{Object, elements, to_value, write};

/// The revision that brought `structuredContent`.
const STRUCTURED_SINCE: &str = "2025-06-18";

/// Each method returns the JSON for the client, if that is not the server's own.
impl Guard {
    pub(super) fn judge_call(
        &mut self,
        result: &Object<'_>,
        tool: Option<&Arc<Definition>>,
    ) -> (Option<String>, Outcome) {
        let task = result.object("task").string("taskId").or_else(|| result.string("taskId"));
        let goes_on = task.is_some() || result.string("resultType").as_deref() == Some("input_required");
        if let Some((task, tool)) = task.zip(tool) {
            if self.tasks.len() == MAX_REMEMBERED {
                self.tasks.pop_front();
            }
            self.tasks.push_back((self.hasher.hash_one(task), Arc::clone(tool)));
        }
        // Whatever else a result claims to be, a client that finds output in it may show that.
        let has_output =
            result.present("structuredContent").is_some() || result.present("content").is_some_and(|json| json != "[]");
        if goes_on && !has_output {
            (None, Outcome::Continued)
        } else {
            self.judge_output(result, tool.map(Arc::as_ref))
        }
    }

    pub(super) fn tool_of_task(&self, params: &Object<'_>) -> Option<Arc<Definition>> {
        let task = self.hasher.hash_one(params.string("taskId")?);
        self.tasks.iter().rev().find(|(id, _)| *id == task).map(|(_, tool)| Arc::clone(tool))
    }

    /// Since 2026-07-28 the state of a finished task holds its result.
    pub(super) fn judge_task(&mut self, state: &Object<'_>, tool: Option<&Definition>) -> Option<String> {
        let result = self.judge_output(&Object::parse(state.present("result")?)?, tool).0?;
        Some(state.clone().with("result", &result).to_string())
    }

    pub(super) fn judge_output(&mut self, result: &Object<'_>, tool: Option<&Definition>) -> (Option<String>, Outcome) {
        if result.get("isError") == Some("true") {
            let cut = self.cut_output(result, None);
            let explained = self.take_denials().map(|denials| {
                let result = cut.as_deref().and_then(Object::parse).unwrap_or_else(|| result.clone());
                let (note, mut blocks) =
                    (write::note(denials), result.get("content").and_then(elements).unwrap_or_default());
                blocks.push(&note);
                result.with("content", &write::array(&blocks)).to_string()
            });
            return (explained.or(cut), Outcome::ToolError);
        }
        match tool.and_then(|tool| Some((&tool.name, self.output_problems(result, tool)?))) {
            Some((name, problems)) => {
                let reason = format!("the result of `{name}` does not match its output schema");
                let error = write::tool_error(format_args!("{reason}, and is withheld: {problems}. The tool did run."));
                self.record_refusal(reason);
                (Some(error), Outcome::InvalidResult)
            }
            None => (self.cut_output(result, tool), Outcome::Ok),
        }
    }

    fn output_problems(&mut self, result: &Object<'_>, tool: &Definition) -> Option<String> {
        let schema = tool.output.as_ref().filter(|_| self.settings.is_on(GuardSwitch::Schemas))?;
        let Some(json) = result.get("structuredContent") else {
            return (self.revision.as_str() >= STRUCTURED_SINCE).then(|| "it has no structuredContent".to_owned());
        };
        match to_value(json).map_or(Validity::Unchecked("a number is out of range"), |value| schema.check(&value)) {
            Validity::Valid => None,
            Validity::Invalid(problems) => Some(problems),
            Validity::Unchecked(why) => {
                self.warn(format_args!("the output schema of `{}` is not applied: {why}", tool.name));
                None
            }
        }
    }

    fn cut_output(&self, result: &Object<'_>, tool: Option<&Definition>) -> Option<String> {
        let budget = self.settings.max_result?;
        self.once_cleaned(result, |result| budget::cut_call(result, budget, tool.and_then(|tool| tool.output.as_ref())))
    }

    pub(super) fn cut_resource(&self, result: &Object<'_>) -> Option<String> {
        let budget = self.settings.max_result?;
        self.once_cleaned(result, |result| budget::cut_resource(result, budget))
    }

    /// Cleaning comes first: it makes text longer, and would not know half of a secret.
    fn once_cleaned(&self, result: &Object<'_>, cut: impl FnOnce(&Object<'_>) -> Option<String>) -> Option<String> {
        let message = format!(r#"{{"result":{result}}}"#);
        cut(&Object::parse(&self.cleaner.message(&message, None))?.object("result"))
    }
}
