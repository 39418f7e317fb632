"""Each client: its pinned package, its own config with a plain `npx` entry, and how to point it at the model."""

import json
import platform
from collections.abc import Callable
from dataclasses import dataclass, field

from .apis import Api, GenerateContent, Messages, Responses
from .model import URL

PROMPT = "Read the files."
KEY = "stand-in"
ARM = platform.machine() == "aarch64"


@dataclass(frozen=True)
class Client:
    package: str
    program: str  # Below node_modules. No install script runs, so a native program is named in its own package.
    arguments: list[str]
    api: Api
    config: str  # Below the home.
    config_for: Callable[[list[str]], str]  # From the server's command line.
    env: dict[str, str] = field(default_factory=dict)


def claude_config(server: list[str]) -> str:
    # Without `alwaysLoad`, the first request does not wait for the server, and its tools are behind a search.
    entry = {"type": "stdio", "command": server[0], "args": server[1:], "alwaysLoad": True}
    return json.dumps({"mcpServers": {"files": entry}}, indent=2)


def codex_config(server: list[str]) -> str:
    # Without `required`, the first request does not wait for the server.
    return f"""\
model = "stand-in"
model_provider = "loopback"

[model_providers.loopback]
name = "loopback"
base_url = "{URL}/v1"
wire_api = "responses"

[mcp_servers.files]
command = "{server[0]}"
args = {json.dumps(server[1:], ensure_ascii=False)}
required = true
"""


def gemini_config(server: list[str]) -> str:
    entry = {"command": server[0], "args": server[1:], "trust": True}
    security = {"auth": {"selectedType": "gemini-api-key"}}
    return json.dumps({"security": security, "mcpServers": {"files": entry}}, indent=2)


def opencode_config(server: list[str]) -> str:
    provider = {"options": {"baseURL": f"{URL}/v1", "apiKey": KEY}, "models": {"stand-in": {}}}
    entry = {"type": "local", "command": server}
    return json.dumps({"provider": {"anthropic": provider}, "mcp": {"files": entry}}, indent=2)


CLIENTS = {
    "claude-code": Client(
        package="@anthropic-ai/claude-code@2.1.358",
        program=f"@anthropic-ai/claude-code-linux-{'arm64' if ARM else 'x64'}/claude",
        arguments=["--print", PROMPT, "--allowedTools", "mcp__files"],
        api=Messages(),
        config=".claude.json",
        config_for=claude_config,
        env={"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_API_KEY": KEY},
    ),
    "codex": Client(
        package="@openai/codex@0.177.3",
        program=".bin/codex",
        arguments=["exec", "--skip-git-repo-check", PROMPT],
        api=Responses(),
        config=".codex/config.toml",
        config_for=codex_config,
    ),
    "gemini": Client(
        package="@google/gemini-cli@0.72.0",
        program=".bin/gemini",
        arguments=["--model", "stand-in", "--prompt", PROMPT],
        api=GenerateContent(),
        config=".gemini/settings.json",
        config_for=gemini_config,
        env={"GOOGLE_GEMINI_BASE_URL": URL, "GEMINI_API_KEY": KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
    ),
    "opencode": Client(
        package="opencode-ai@1.19.5",
        program=f"opencode-linux-{'arm64' if ARM else 'x64-baseline'}/bin/opencode",
        arguments=["run", "--model", "anthropic/stand-in", PROMPT],
        api=Messages(),
        config=".config/opencode/opencode.json",
        config_for=opencode_config,
    ),
}
