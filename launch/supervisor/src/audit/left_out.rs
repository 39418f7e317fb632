//! A server may cause only so many records by itself, or it could push the others out of the log. The rest are counted.

use super::AuditEvent;

pub(crate) struct LeftOut {
    reason: &'static str,
    told: u64,
    untold: u64,
}

impl LeftOut {
    pub(crate) fn new(reason: &'static str) -> Self {
        Self { reason, told: 0, untold: 0 }
    }

    pub(crate) fn count(&mut self, records: u64) {
        self.untold += records;
    }

    /// Tells of them each time that their number has doubled, in case we are killed, and at the end.
    pub(crate) fn gap(&mut self, is_end: bool) -> Option<AuditEvent> {
        (self.untold > 0 && (is_end || self.untold >= self.told)).then(|| {
            self.told += self.untold;
            AuditEvent::Gap { records: std::mem::take(&mut self.untold), reason: self.reason.to_owned() }
        })
    }
}
