"""Other tools' files, and exports."""
