"""Why a configuration is fast, and what to try next: `explain` and `profile`."""
