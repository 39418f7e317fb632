//! Requests that take too long. Only silence counts: a server that reports progress is given its time anew.

use std::time::Instant;

use super::results::task_started_by;
use super::{Guard, Introduction, OpenRequest, Purpose, remember};
use crate::wire::write::{self, Code};
use crate::wire::{Body, Id, Object, protocol};

impl Guard {
    /// When [`Self::expire`] next has something to do.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.pending.values().filter_map(|pending| pending.deadline).min()
    }

    /// Cancels and answers the requests that are past their time.
    pub fn expire(&mut self, now: Instant) {
        let is_late = |_: &Id, pending: &mut OpenRequest| pending.deadline.is_some_and(|deadline| deadline <= now);
        let late: Vec<(Id, OpenRequest)> = self.pending.extract_if(.., is_late).collect();
        for (id, pending) in late {
            if pending.is_held {
                self.abandon_listings();
            } else {
                self.cancel(&id, &pending);
            }
            let reason = if pending.is_timed {
                format!("the call timed out: no reply or progress within the call_timeout of {}", self.call_timeout)
            } else {
                "the request timed out after the client had closed its input".to_owned()
            };
            self.warn(&reason);
            self.fail(&id, pending, Code::TimedOut, &reason, now);
        }
        self.release_held(now);
    }

    /// The server has waited for the user, and that time is not its own.
    pub fn renew_all(&mut self, now: Instant) {
        for pending in self.pending.values_mut().filter(|pending| pending.is_timed) {
            pending.deadline = now.checked_add(self.call_timeout.duration());
        }
    }

    /// Takes a notification of progress or of a task's status. No server can keep a session alive without its client.
    pub(super) fn renew(&mut self, params: &Object<'_>, now: Instant) {
        let [token, task] = ["progressToken", "taskId"].map(|key| params.get(key).and_then(Id::parse));
        for pending in self.pending.values_mut().filter(|it| it.is_timed && !it.is_held && !self.has_client_left) {
            let is_its_task = matches!(&pending.purpose, Purpose::Task { id, .. } if Id::parse(id) == task);
            if is_its_task || (token.is_some() && pending.progress_token == token) {
                pending.deadline = now.checked_add(self.call_timeout.duration());
            }
        }
    }

    /// Whether `id` is that of a request that was given up. A task that its late reply starts is cancelled.
    pub(super) fn take_late_reply(&mut self, id: &Id, reply: &Body<'_>) -> bool {
        let index = self.abandoned.iter().position(|(abandoned, _)| abandoned == id);
        let Some((_, call)) = index.and_then(|index| self.abandoned.remove(index)) else { return false };
        if let (Some(introduction), Body::Result { result, .. }) = (call, reply) {
            task_started_by(result).inspect(|task| self.cancel_task(task, &introduction));
        }
        true
    }

    fn cancel(&mut self, id: &Id, pending: &OpenRequest) {
        let params = Object::default().with("requestId", id.as_json()).with("reason", r#""timed out""#);
        self.effects.send_to_server(&write::notification(protocol::CANCELLED, params));
        let is_call = matches!(pending.purpose, Purpose::Call { .. });
        remember(&mut self.abandoned, (id.clone(), is_call.then(|| pending.introduction.clone())));
        if let Purpose::Task { id, wants_payload: true, .. } = &pending.purpose {
            self.cancel_task(id, &pending.introduction);
        }
    }

    fn cancel_task(&mut self, task: &str, introduction: &Introduction) {
        let (id, params) = (self.own_id(), Object::default().with("taskId", task));
        self.effects.send_to_server(&write::request(
            &id,
            "tasks/cancel",
            params.with_any("_meta", introduction.as_deref()),
        ));
        remember(&mut self.abandoned, (id, None));
    }
}
