//! The names that MCP gives to things.

/// The revisions that start with `initialize`, oldest first.
pub const HANDSHAKE_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", LAST_HANDSHAKE_REVISION];
pub const LAST_HANDSHAKE_REVISION: &str = "2025-11-25";
/// The revision without `initialize`, in which each request describes its client.
pub const STATELESS_REVISION: &str = "2026-07-28";

pub const META_REVISION: &str = "io.modelcontextprotocol/protocolVersion";
pub const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const META_CLIENT: &str = "io.modelcontextprotocol/clientInfo";
pub const META_SERVER: &str = "io.modelcontextprotocol/serverInfo";
pub const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

pub const INITIALIZE: &str = "initialize";
pub const INITIALIZED: &str = "notifications/initialized";
pub const DISCOVER: &str = "server/discover";
pub const CALL_TOOL: &str = "tools/call";
pub const GET_PROMPT: &str = "prompts/get";
pub const READ_RESOURCE: &str = "resources/read";
pub const LISTEN: &str = "subscriptions/listen";
pub const PROGRESS: &str = "notifications/progress";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const CANCELLED: &str = "notifications/cancelled";
pub(crate) const SAMPLE: &str = "sampling/createMessage";
pub const LIST_ROOTS: &str = "roots/list";
pub const ELICIT: &str = "elicitation/create";
