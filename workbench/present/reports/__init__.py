"""Running notebooks headless, and writing what they show as pages and plots."""
