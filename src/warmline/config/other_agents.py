"""Where other coding agents keep their settings, instructions, skills and transcripts."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from warmline.config.places import Home, repository_root

CLAUDE = ".claude"
CODEX = ".codex"

CLAUDE_INSTRUCTIONS = "CLAUDE.md"
# Beside `AGENTS.md`, in any folder of a repository.
SHARED_INSTRUCTIONS = (CLAUDE_INSTRUCTIONS, f"{CLAUDE}/{CLAUDE_INSTRUCTIONS}")
FALLBACK_INSTRUCTIONS = "GEMINI.md"
LOCAL_INSTRUCTIONS = ("CLAUDE.local.md", "AGENTS.override.md")

# In a repository and in the home folder. Each may hold `skills`, `commands`, `agents` and `rules`.
ENTRY_FOLDERS = (".agents", CLAUDE, CODEX, ".cursor")
COPILOT_RULES = ".github/instructions"

# In a repository, weakest first.
CLAUDE_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
OMP_SETTINGS = (".omp/config.yml",)
MCP_SERVERS = ".mcp.json"

# Inside Codex's folder, whether the user's or a repository's.
CODEX_SETTINGS = "config.toml"
CODEX_HOOKS = "hooks.json"
CODEX_RULES = "rules/*.rules"
CODEX_PROMPTS = "prompts"

# Inside the folder in which an administrator sets Claude Code up for every user.
MANAGED_SETTINGS = "managed-settings.json"
MANAGED_DROP_INS = "managed-settings.d"
MANAGED_SERVERS = "managed-mcp.json"
MANAGED_FOLDER_VARIABLE = "CLAUDE_CODE_MANAGED_SETTINGS_PATH"


class UserFolders:
    """The user's own folders and files, which each agent lets a variable move."""

    def __init__(self, environ: Mapping[str, str], default_home: Path | None = None) -> None:
        self._environ = environ
        self.home = Path(environ.get("HOME") or default_home or Path.home())

    @property
    def claude(self) -> Path:
        return self._folders("CLAUDE_CONFIG_DIR", self.home / CLAUDE)[0]

    @property
    def claude_settings(self) -> Path:
        return self.claude / "settings.json"

    @property
    def claude_state(self) -> Path:
        """The file that holds the servers added with `claude mcp add`."""
        moved = self._environ.get("CLAUDE_CONFIG_DIR")
        return (self.claude if moved else self.home) / ".claude.json"

    @property
    def claude_managed(self) -> Path:
        """The administrator's folder, whose settings hold for every user of the machine."""
        on_macos = sys.platform == "darwin"
        usual = "/Library/Application Support/ClaudeCode" if on_macos else "/etc/claude-code"
        return Path(self._environ.get(MANAGED_FOLDER_VARIABLE) or usual)

    def claude_memory(self, root: Path) -> Path:
        """The notes that Claude Code has written for itself about a repository."""
        project = re.sub(r"[^A-Za-z0-9]", "-", str(root))
        return self.claude / "projects" / project / "memory" / "MEMORY.md"

    @property
    def instructions(self) -> list[Path]:
        override = filter(os.path.isfile, [self.codex / "AGENTS.override.md"])
        return [self.claude / CLAUDE_INSTRUCTIONS, next(override, self.codex / "AGENTS.md")]

    @property
    def codex(self) -> Path:
        return self._folders("CODEX_HOME", self.home / CODEX)[0]

    @property
    def omp_settings(self) -> Path:
        folder = self._folders("PI_CODING_AGENT_DIR", self._omp / "agent")[0]
        files = [folder / name for name in ("config.yml", "config.yaml")]
        return next(filter(Path.exists, files), files[0])

    @property
    def entry_folders(self) -> list[Path]:
        moved = {CLAUDE: self.claude, CODEX: self.codex}
        return [moved.get(name, self.home / name) for name in ENTRY_FOLDERS]

    def transcript_folders(self) -> list[Path]:
        """List them all, whether they exist or not."""
        home, folders, omp = self.home, self._folders, self._omp
        config = Path(self._environ.get("XDG_CONFIG_HOME") or home / ".config")
        data = Path(self._environ.get("XDG_DATA_HOME") or home / ".local/share")
        gemini_home = Path(self._environ.get("GEMINI_CLI_HOME") or home)
        omp_profiles = [*omp.glob("profiles/*/agent"), data / "omp", *data.glob("omp/profiles/*")]
        cline_data = [root / "data" for root in folders("CLINE_DIR", home / ".cline")]
        cline_sessions = [root / "sessions" for root in folders("CLINE_DATA_DIR", *cline_data)]
        stores = [
            (folders("CLAUDE_CONFIG_DIR", home / CLAUDE, config / "claude"), "projects"),
            (folders("CODEX_HOME", home / CODEX), "sessions"),
            (folders("CODEX_HOME", home / CODEX), "archived_sessions"),
            (folders("OPENCODE_DATA_DIR", data / "opencode"), ""),
            ([data / "opencode" / name for name in folders("OPENCODE_DB")], ""),
            ([data / "kilo", *(data / "kilo" / name for name in folders("KILO_DB"))], ""),
            (folders("GEMINI_DATA_DIR", gemini_home / ".gemini/tmp"), ""),
            (folders("PI_CODING_AGENT_DIR", home / ".pi/agent"), "sessions"),
            (folders("PI_AGENT_DIR"), ""),
            (folders("PI_CODING_AGENT_SESSION_DIR"), ""),
            (folders("OMP_CODING_AGENT_DIR", omp / "agent"), "sessions"),
            (omp_profiles, "sessions"),
            (folders("DSH_HOME", home / ".dsh"), "sessions"),
            (folders("CLINE_SESSION_DATA_DIR", *cline_sessions), ""),
        ]
        return [root / inside for roots, inside in stores for root in roots]

    @property
    def _omp(self) -> Path:
        return self.home / (self._environ.get("PI_CONFIG_DIR") or ".omp")

    def _folders(self, variable: str, *defaults: Path) -> list[Path]:
        """Read a variable that may list several folders with commas, as ccusage taught people."""
        value = self._environ.get(variable, "")
        names = [value] if value and Path(value).exists() else value.split(",")
        return [Path(name.strip()).expanduser() for name in names if name.strip()] or [*defaults]


def has_settings(home: Home, workspace: Path, environ: Mapping[str, str]) -> bool:
    """Whether Claude Code or Codex has or had settings here. If not, no reader need load."""
    user, folders = UserFolders(environ, home.config), (repository_root(workspace), workspace)
    paths = [folder / name for folder in folders for name in (CLAUDE, CODEX, MCP_SERVERS)]
    paths += [user.claude, user.claude_state, user.claude_managed, user.codex, home.consent_file]
    return any(map(os.path.lexists, paths))


def alias_variable(alias: str) -> str:
    """The variable with which Claude Code's users say what `haiku`, `sonnet` or `opus` means."""
    return f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL"
