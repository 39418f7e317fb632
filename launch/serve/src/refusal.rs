//! Why a request is turned away.

use std::fmt::Display;

use hyper::StatusCode;
use sealcask_guard::wire::Id;
use sealcask_guard::wire::write::{self, Code};

pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    /// A JSON-RPC error.
    pub(crate) body: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, reason: impl Display) -> Self {
        Self::about(None, status, Code::InvalidRequest, reason)
    }

    pub(crate) fn about(id: Option<&Id>, status: StatusCode, code: Code, reason: impl Display) -> Self {
        Self { status, body: write::error(id, code, reason) }
    }

    pub(crate) fn bad_request(body: String) -> Self {
        Self { status: StatusCode::BAD_REQUEST, body }
    }
}
