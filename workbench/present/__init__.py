"""Commands, figures, widgets and reports."""
