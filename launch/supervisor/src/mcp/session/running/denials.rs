//! What the jail has denied to a server: for its call, stderr, the audit log and `sealcask allow`.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_access::Right;
use sealcask_protection::{Reason, Refusal};

use super::Running;
use crate::AuditEvent;
use crate::audit::LeftOut;
use crate::events::Event;
use crate::launch::explain_refusal;
use crate::relay::{Denial, Relay};

/// Bounds what one launch can add to the audit log by trying ever new destinations or paths.
const MAX_RECORDED: usize = 256;
/// Past this many, a destination that is tried again is counted again.
const MAX_REMEMBERED_DESTINATIONS: usize = 16 << 10;

pub(super) struct Denials {
    destinations: BTreeSet<String>,
    paths: BTreeSet<String>,
    /// Finding it takes a plan, and a server may try the same thing without end.
    advice: BTreeMap<Right, String>,
    destinations_left_out: LeftOut,
    refusals_left_out: LeftOut,
}

impl Default for Denials {
    fn default() -> Self {
        Self {
            destinations: BTreeSet::new(),
            paths: BTreeSet::new(),
            advice: BTreeMap::new(),
            destinations_left_out: LeftOut::new("the server tried too many denied destinations"),
            refusals_left_out: LeftOut::new("too many of the server's definitions, messages and paths were refused"),
        }
    }
}

impl Denials {
    pub(super) fn has_any(&self) -> bool {
        !self.destinations.is_empty() || !self.paths.is_empty()
    }
}

impl Running {
    pub(super) fn take_server_events(&mut self) {
        self.denials.destinations_left_out.count(self.server.events().take_dropped_denials());
        self.server
            .relay()
            .into_iter()
            .flat_map(Relay::take_sent_secrets)
            .for_each(|name| self.guard.secret_was_sent(name));
        for event in self.server.take_events() {
            match event {
                Event::ConnectionDenied(denial) => self.connection_denied(&denial),
                Event::ConnectionWanted(rule) if self.plan.is_some() => drop(self.wanted.insert(rule)),
                Event::ConnectionWanted(rule) => self.settle_wanted(&rule),
                Event::PathDenied(Refusal { path, reason: Reason::Opening, .. }) => self.open(&path),
                Event::Brokered(problem) => {
                    let message = self.out_of_reach(&problem, None, false);
                    self.guard.request_affected(&message);
                }
                Event::PathDenied(refusal) => self.path_denied(&refusal),
                Event::ConnectionFailed(message) | Event::Notice(message) => drop(self.guard.warn(message)),
                Event::LimitPassed(message) => {
                    self.guard.warn(&message);
                    self.guarded.record(&AuditEvent::Limit { reason: message.clone() });
                    self.limit_passed = Some(message);
                }
            }
        }
    }

    /// Records that a path was out of reach, and gives the whole message.
    pub(in crate::mcp::session) fn out_of_reach(
        &mut self,
        problem: &str,
        right: Option<Right>,
        is_offered: bool,
    ) -> String {
        let message = self.with_advice(problem, right.as_ref());
        if self.denials.paths.len() < MAX_RECORDED && self.denials.paths.insert(message.clone()) {
            self.guard.warn(&message);
            self.guarded.record(&AuditEvent::refusal(message.clone()));
            self.keep_denied(problem, right.filter(|_| is_offered));
        } else if !self.denials.paths.contains(&message) {
            self.denials.refusals_left_out.count(1);
        }
        message
    }

    pub(super) fn keep_denied(&self, what: &str, right: Option<Right>) {
        let Some((activity, plan)) = self.guarded.activity().zip(self.plan.as_ref()) else { return };
        // A server can spell a secret as a name.
        let is_clean = |right: &Right| self.cleaner.text(&right.flag()) == right.flag();
        let right = right.filter(|right| is_clean(right) && plan.may_offer(right));
        // stderr has it, whatever the disk does.
        let _ = activity.add_denied(plan.trusted.digest(), self.cleaner.text(what).into_owned(), right);
    }

    pub(super) fn record_gaps(&mut self) {
        self.denials.refusals_left_out.count(std::mem::take(&mut self.guard.effects().events_left_out));
        for left_out in [&mut self.denials.destinations_left_out, &mut self.denials.refusals_left_out] {
            left_out.gap(self.status.is_some()).iter().for_each(|gap| self.guarded.record(gap));
        }
    }

    fn path_denied(&mut self, refusal: &Refusal) {
        let name = self.plan.as_ref().map_or("NAME", |plan| plan.trusted.manifest().name.as_str());
        let (problem, right) = explain_refusal(refusal, name);
        let is_protected = matches!(refusal.reason, Reason::HoldsSecrets | Reason::RunsCode | Reason::StatesLaunch);
        let message = self.out_of_reach(&problem, right, !is_protected);
        match refusal.reason {
            Reason::NoSuchProgram | Reason::NotOfBundle => self.guard.program_denied(&message),
            _ => self.guard.path_denied(&message),
        }
    }

    fn connection_denied(&mut self, denial: &Denial) {
        let (problem, right) = (denial.problem(), denial.rule().cloned().map(Right::Net));
        let message = self.with_advice(&problem, right.as_ref());
        self.guard.connection_denied(&message);
        let (destination, known) =
            (self.cleaner.text(denial.destination()).into_owned(), &mut self.denials.destinations);
        if known.len() < MAX_RECORDED && known.insert(destination.clone()) {
            self.guard.warn(&message);
            self.guarded.record(&AuditEvent::Denial { destination });
            self.keep_denied(&problem, right);
        } else if !known.contains(&destination) {
            self.denials.destinations_left_out.count(1);
            known.extend((known.len() < MAX_REMEMBERED_DESTINATIONS).then_some(destination));
        }
    }

    fn with_advice(&mut self, problem: &str, right: Option<&Right>) -> String {
        let known = &mut self.denials.advice;
        let advice = right.map(|right| match self.plan.as_ref() {
            Some(plan) if known.len() < MAX_RECORDED || known.contains_key(right) => {
                known.entry(right.clone()).or_insert_with(|| plan.advice(right)).clone()
            }
            _ => format!("allow it with `{}`", right.flag()),
        });
        self.cleaner
            .text(&advice.map_or_else(|| problem.to_owned(), |advice| format!("{problem}; {advice}")))
            .into_owned()
    }
}
